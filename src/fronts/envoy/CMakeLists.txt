if(NOT WARMROUTE_GRPC)
  add_library(warmroute_envoy INTERFACE)
  return()
endif()

warmroute_library(PUBLIC warmroute_runtime PRIVATE warmroute_pipeline warmroute_envoy_messages PkgConfig::grpc
  APART grpc_server.cpp)
target_compile_definitions(warmroute_envoy INTERFACE WARMROUTE_GRPC)
