warmroute_library(PUBLIC warmroute_base warmroute_prompt PRIVATE fmt::fmt)
