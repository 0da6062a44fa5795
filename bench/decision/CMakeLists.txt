add_executable(bench_decision main.cpp prompts.cpp)
target_link_libraries(bench_decision PRIVATE warmroute_core)
