cmake_minimum_required(VERSION 3.25)
project(warmroute VERSION 0.1.0 LANGUAGES CXX)

option(WARMROUTE_TESTS "Build the unit tests" OFF)
option(WARMROUTE_BENCH "Build the benchmarks' own programs" OFF)
option(WARMROUTE_WERROR "Treat warnings as errors" OFF)
set(WARMROUTE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

warmroute_add_folders(src)

if(WARMROUTE_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(WARMROUTE_TESTS OR WARMROUTE_SANITIZE MATCHES fuzzer)
  add_subdirectory(tests/fuzz)
endif()
if(WARMROUTE_BENCH)
  warmroute_add_folders(bench)
endif()
