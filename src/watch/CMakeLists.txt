warmroute_library(PUBLIC warmroute_runtime PRIVATE warmroute_prompt warmroute_wire warmroute_zeromq OpenSSL::SSL)

if(WARMROUTE_REDIS)
  pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
  target_link_libraries(warmroute_watch PRIVATE PkgConfig::hiredis)
  target_compile_definitions(warmroute_watch PRIVATE WARMROUTE_REDIS)
endif()
