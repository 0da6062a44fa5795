warmroute_library(PUBLIC warmroute_base PRIVATE warmroute_wire spdlog::spdlog)
