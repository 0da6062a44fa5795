find_package(GTest REQUIRED)
include(GoogleTest)

# The tests in <folder>/ become the program <folder>_test, linked with the library of the same name.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  warmroute_sources(${folder}_sources ${folder})
  add_executable(${folder}_test ${${folder}_sources})
  # GoogleTest's macros are slow to optimise, and the code under test is optimised in its library.
  target_compile_options(${folder}_test PRIVATE -O0)
  # Its package defines a macro that the precompiled header has worked out for itself.
  target_compile_options(${folder}_test PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-macro-redefined>)
  target_link_libraries(${folder}_test PRIVATE warmroute_${folder} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
endforeach()

# Traffic needs a server to go to.
target_link_libraries(traffic_test PRIVATE warmroute_emulator)
# Estimates are checked against the simulator's caches.
target_link_libraries(observe_test PRIVATE warmroute_sim)
# Subscriptions need a publisher.
target_link_libraries(watch_test PRIVATE warmroute_wire warmroute_zeromq)
