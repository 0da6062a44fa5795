warmroute_library(PUBLIC warmroute_base PRIVATE PkgConfig::xxhash)
