# Each file in kinds/ defines the Kind of its own name, and is listed here so that nothing else need know of it.
file(GLOB files CONFIGURE_DEPENDS kinds/*.cpp)
list(TRANSFORM files REPLACE ".*/(.*)\\.cpp" "\\1" OUTPUT_VARIABLE names)
list(JOIN names ", " declared)
list(JOIN names ", &" addresses)
file(CONFIGURE OUTPUT all_kinds.inc CONTENT "extern const Kind ${declared};\nconstexpr std::array all{&${addresses}};\n")

warmroute_library(PUBLIC warmroute_wire)
target_include_directories(warmroute_engines PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
