warmroute_library(PUBLIC warmroute_request PRIVATE warmroute_analyze OpenSSL::Crypto)
