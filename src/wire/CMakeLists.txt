warmroute_library(PUBLIC warmroute_base PRIVATE Boost::headers OpenSSL::Crypto simdjson::simdjson ZLIB::ZLIB PkgConfig::zstd)
