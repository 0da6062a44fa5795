warmroute_library(PUBLIC warmroute_base PRIVATE simdjson::simdjson)
