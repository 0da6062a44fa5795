warmroute_library(PUBLIC warmroute_base warmroute_core PRIVATE Boost::headers)
