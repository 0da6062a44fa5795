# Adds each folder under `parent`, at any depth, that has a CMakeLists.txt.
function(warmroute_add_folders parent)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS ${parent}/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Sets `result` to what compiles the sources under `folder`, which is one file that includes them all. Those named
# after APART stay by themselves. CMake's own unity files have absolute paths, which would defeat ccache.
function(warmroute_sources result folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" APART)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(WARMROUTE_UNITY)
    # Clang's analyzer looks into included sources only under this name.
    string(MAKE_C_IDENTIFIER "UnifiedSource-${result}" name)
    set(text "")
    foreach(source IN LISTS sources)
      cmake_path(GET source FILENAME file)
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
      if(NOT file IN_LIST arg_APART)
        string(APPEND text "#include \"${source}\"  // NOLINT(bugprone-suspicious-include)\n")
      endif()
    endforeach()
    file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}")
    set(sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp ${arg_APART})
  endif()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Builds the current folder as the library warmroute_<folder>. Arguments are those of target_link_libraries,
# and then APART as above.
function(warmroute_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" APART)
  warmroute_sources(sources ${CMAKE_CURRENT_SOURCE_DIR} APART ${arg_APART})
  add_library(warmroute_${folder} STATIC ${sources})
  target_include_directories(warmroute_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(warmroute_${folder} ${arg_UNPARSED_ARGUMENTS})
endfunction()
