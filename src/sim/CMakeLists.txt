warmroute_library(PUBLIC warmroute_base warmroute_core PRIVATE warmroute_prompt Boost::headers simdjson::simdjson)
