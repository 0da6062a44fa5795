# Adds each folder under `parent` that has a CMakeLists.txt.
function(warmroute_add_folders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Builds the current folder as the library warmroute_<folder>. Arguments are those of target_link_libraries.
function(warmroute_library)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(warmroute_${folder} STATIC ${sources})
  target_include_directories(warmroute_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(warmroute_${folder} ${ARGN})
endfunction()
