# gRPC, and the library warmroute_envoy_messages, which protoc writes.
pkg_check_modules(grpc IMPORTED_TARGET grpc++)
pkg_check_modules(protobuf IMPORTED_TARGET protobuf-lite)
find_program(PROTOC protoc)
if(NOT (grpc_FOUND AND protobuf_FOUND AND PROTOC))
  message(FATAL_ERROR "The endpoint picker needs gRPC and protoc (libgrpc++-dev, libprotobuf-dev, protobuf-compiler). "
                      "Install them, or configure with -DWARMROUTE_GRPC=OFF.")
endif()

# Written while configuring, so that clang-tidy and editors find the header without a build.
block()
  set(proto ${PROJECT_SOURCE_DIR}/src/fronts/envoy/envoy.proto)
  set(fresh ${PROJECT_BINARY_DIR}/generated/fresh)
  set(folder ${PROJECT_BINARY_DIR}/generated/protoc)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${proto} ${PROTOC})
  file(MAKE_DIRECTORY ${fresh} ${folder}/fronts/envoy)
  execute_process(COMMAND ${PROTOC} --proto_path=${PROJECT_SOURCE_DIR}/src --cpp_out=${fresh} ${proto}
                  COMMAND_ERROR_IS_FATAL ANY)
  foreach(file fronts/envoy/envoy.pb.h fronts/envoy/envoy.pb.cc)
    file(COPY_FILE ${fresh}/${file} ${folder}/${file} ONLY_IF_DIFFERENT)
  endforeach()

  add_library(warmroute_envoy_messages STATIC ${folder}/fronts/envoy/envoy.pb.cc)
  target_include_directories(warmroute_envoy_messages SYSTEM PUBLIC ${folder})
  target_link_libraries(warmroute_envoy_messages PUBLIC PkgConfig::protobuf)
  target_compile_options(warmroute_envoy_messages PRIVATE -w)
endblock()
