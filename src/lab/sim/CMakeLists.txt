warmroute_library(PUBLIC warmroute_base warmroute_core warmroute_warming PRIVATE warmroute_prompt warmroute_wire Boost::headers
  fmt::fmt Threads::Threads)
