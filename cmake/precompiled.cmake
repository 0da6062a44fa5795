# Gives every target under `folder` the precompiled header.
function(warmroute_reuse_precompiled folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "UTILITY|INTERFACE_LIBRARY")
      target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:precompiled,COMPILE_DEFINITIONS>)
      set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES precompiled)
      target_precompile_headers(${target} REUSE_FROM precompiled)
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    warmroute_reuse_precompiled(${child})
  endforeach()
endfunction()

# Whatever includes Asio's headers needs its compiled part too.
add_library(precompiled STATIC src/net/asio.cpp)
target_precompile_headers(precompiled PRIVATE cmake/precompiled.hpp)
target_compile_definitions(precompiled PRIVATE FMT_SHARED $<TARGET_PROPERTY:warmroute_net,INTERFACE_COMPILE_DEFINITIONS>)
# Without this, each fresh header would differ from the last and ccache would always miss.
target_compile_options(precompiled PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

get_directory_property(folders SUBDIRECTORIES)
foreach(folder IN LISTS folders)
  warmroute_reuse_precompiled(${folder})
endforeach()
