# Each file is one libFuzzer target. Other builds only compile them, so that they cannot rot.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set(libraries warmroute_analyze warmroute_config warmroute_core warmroute_engines warmroute_prompt warmroute_sim warmroute_warming
              warmroute_wire nlohmann_json::nlohmann_json Boost::headers)

if(NOT WARMROUTE_SANITIZE MATCHES address OR NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_library(fuzz_targets OBJECT ${sources})
  target_link_libraries(fuzz_targets PRIVATE ${libraries})
  return()
endif()

# Only these files of their folders parse, and the rest are slow to compile.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB trace_sources ${src}/lab/sim/trace*.cpp ${src}/lab/sim/*log*.cpp)
add_library(fuzz_parts STATIC ${src}/net/head.cpp ${src}/net/parser.cpp ${src}/pipeline/event_gate.cpp ${src}/lab/sim/workload.cpp
                              ${src}/app/state_format.cpp ${src}/watch/sharing/batch_format.cpp ${trace_sources}
                              ${src}/features/resume/piece.cpp ${src}/features/resume/transcript.cpp
                              ${src}/runtime/kept/record.cpp)
list(REMOVE_ITEM libraries warmroute_sim)
target_link_libraries(fuzz_parts PUBLIC ${libraries})

add_custom_target(fuzzers)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_parts $<TARGET_OBJECTS:precompiled>)
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)  # it was made without that flag
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
