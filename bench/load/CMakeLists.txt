# The two ends of the overhead benchmark. They share no code with the gateway that they measure.
add_library(bench_connection STATIC connection.cpp)
target_link_libraries(bench_connection PUBLIC Threads::Threads)

foreach(program client engine)
  add_executable(bench_${program} ${program}.cpp)
  target_link_libraries(bench_${program} PRIVATE bench_connection)
endforeach()
