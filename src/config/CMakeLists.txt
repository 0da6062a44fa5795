warmroute_library(PUBLIC warmroute_base PRIVATE Boost::headers PkgConfig::yaml nlohmann_json::nlohmann_json
  OpenSSL::Crypto warmroute_zeromq)
# Slow to optimise, and far from the request path.
target_compile_options(warmroute_config PRIVATE $<$<CONFIG:Release>:-Og>)
