if(NOT WARMROUTE_GRPC)
  add_library(warmroute_extproc INTERFACE)
  return()
endif()

warmroute_library(PUBLIC warmroute_runtime PRIVATE warmroute_proxy warmroute_envoy_messages PkgConfig::grpc
  APART grpc_server.cpp)
target_compile_definitions(warmroute_extproc INTERFACE WARMROUTE_GRPC)
