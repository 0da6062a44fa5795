warmroute_library(PUBLIC warmroute_base Threads::Threads PRIVATE warmroute_wire OpenSSL::Crypto spdlog::spdlog)
