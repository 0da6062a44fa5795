warmroute_library(PUBLIC fmt::fmt PRIVATE PkgConfig::xxhash APART version.cpp)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS WARMROUTE_VERSION="${PROJECT_VERSION}")
