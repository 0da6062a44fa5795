warmroute_sources(sources ${CMAKE_CURRENT_SOURCE_DIR} APART command_line.cpp)
list(FILTER sources EXCLUDE REGEX command_line.cpp$)
add_executable(warmroute ${sources})
set_target_properties(warmroute PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(warmroute PRIVATE nlohmann_json::nlohmann_json)

# Every other folder's library. Their targets do not exist yet, so the folders name them.
file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "^app/")
list(TRANSFORM lists REPLACE "^(.*/)?([^/]*)/CMakeLists.txt$" "warmroute_\\2" OUTPUT_VARIABLE libraries)
target_link_libraries(warmroute PRIVATE ${libraries})

# CLI11 is slow to optimise and runs once. It is linked last, since the first copy of a template serves everyone.
add_library(warmroute_command_line STATIC command_line.cpp)
target_compile_options(warmroute_command_line PRIVATE -O0)
target_link_libraries(warmroute_command_line PRIVATE CLI11::CLI11 warmroute_config)
target_link_libraries(warmroute PRIVATE warmroute_command_line)
