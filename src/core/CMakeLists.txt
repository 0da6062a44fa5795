warmroute_library(PUBLIC warmroute_base Boost::headers)
