warmroute_library(PUBLIC warmroute_base PRIVATE Boost::headers PkgConfig::yaml nlohmann_json::nlohmann_json OpenSSL::Crypto)
