warmroute_library(PUBLIC warmroute_sim PRIVATE warmroute_net warmroute_wire simdjson::simdjson)
