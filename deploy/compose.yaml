# warmroute before three llama.cpp servers, on CPUs. Each downloads a model of 300 MB when it starts.
#
#   export WARMROUTE_ADMIN_TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose.yaml up --build
name: warmroute
services:
  gateway:
    build: ..
    environment:
      # This name has an address for each engine, also after `--scale engine=5`.
      WARMROUTE_DNS: http://engine:8000
      WARMROUTE_ADMIN_TOKEN: ${WARMROUTE_ADMIN_TOKEN:?the dashboard needs a token; export any long random text}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    depends_on: [engine]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 310s

  engine:
    image: ghcr.io/ggml-org/llama.cpp:server
    command: -hf ggml-org/gemma-3-270m-it-GGUF --host 0.0.0.0 --port 8000 --alias gemma --parallel 2 --ctx-size 8192 --metrics
    deploy: {replicas: 3}
    healthcheck: {disable: true} # the image's own asks another port
