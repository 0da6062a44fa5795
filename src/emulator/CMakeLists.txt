warmroute_library(PUBLIC warmroute_sim warmroute_wire PRIVATE warmroute_net simdjson::simdjson)
