# Adds the definition of admin::dashboard_files() to `target`: the files of web/, and the system's Chart.js.
function(warmroute_embed_dashboard target)
  find_file(WARMROUTE_CHART_JS NAMES chart.min.js chart.umd.js chart.umd.min.js PATHS /usr/share/javascript/chart.js)
  if(NOT EXISTS "${WARMROUTE_CHART_JS}")
    message(FATAL_ERROR "The dashboard needs Chart.js 3.9 or later. Install the package libjs-chart.js, "
                        "or name its UMD bundle with -DWARMROUTE_CHART_JS=/path/to/chart.min.js")
  endif()
  set(web ${PROJECT_SOURCE_DIR}/web)
  file(GLOB files CONFIGURE_DEPENDS ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
  foreach(file IN LISTS files WARMROUTE_CHART_JS)
    cmake_path(GET file FILENAME name)
    if(file STREQUAL WARMROUTE_CHART_JS)
      set(name chart.min.js)
    endif()
    string(MAKE_C_IDENTIFIER ${name} array)
    file(READ ${file} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND arrays "const unsigned char ${array}[] = {${bytes}};\n")
    string(APPEND entries "    {\"${name}\", {reinterpret_cast<const char*>(${array}), sizeof ${array}}},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/dashboard_files.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "admin/dashboard.hpp"
namespace warmroute::admin {
namespace {
@arrays@
const DashboardFile files[] = {
@entries@};
}
std::span<const DashboardFile> dashboard_files() { return files; }
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
