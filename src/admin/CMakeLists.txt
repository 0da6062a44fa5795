warmroute_library(PUBLIC warmroute_runtime PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::prometheus)
