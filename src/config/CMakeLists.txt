warmroute_library(PUBLIC warmroute_base PRIVATE Boost::headers PkgConfig::yaml OpenSSL::Crypto)
