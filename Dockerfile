FROM debian:12 AS build
WORKDIR /source
COPY . .
RUN ./run package

FROM debian:12-slim
RUN --mount=from=build,source=/source/build/packages,target=/packages \
    apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates /packages/warmroute_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 65532:65532
EXPOSE 8080 8081
ENTRYPOINT ["warmroute"]
# Backends come from WARMROUTE_BACKENDS or WARMROUTE_CONFIG.
CMD ["serve", "--listen", "0.0.0.0:8080", "--admin", "0.0.0.0:8081"]
