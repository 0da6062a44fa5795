warmroute_library(PUBLIC warmroute_sim warmroute_wire PRIVATE warmroute_net warmroute_zeromq simdjson::simdjson
  nlohmann_json::nlohmann_json)
