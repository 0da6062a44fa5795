warmroute_library(PUBLIC fmt::fmt nlohmann_json::nlohmann_json PRIVATE Boost::url PkgConfig::xxhash APART version.cpp)
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS WARMROUTE_VERSION="${PROJECT_VERSION}"
  WITH_ZEROMQ=$<BOOL:${WARMROUTE_ZEROMQ}> WITH_REDIS=$<BOOL:${WARMROUTE_REDIS}> WITH_GRPC=$<BOOL:${WARMROUTE_GRPC}>)
