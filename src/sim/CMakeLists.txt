warmroute_library(PUBLIC warmroute_base warmroute_core warmroute_warming PRIVATE warmroute_prompt Boost::headers simdjson::simdjson
  fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
