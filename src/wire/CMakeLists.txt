warmroute_library(PUBLIC warmroute_base PRIVATE warmroute_prompt Boost::headers OpenSSL::Crypto ZLIB::ZLIB PkgConfig::zstd)
