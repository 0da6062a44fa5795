warmroute_library(PUBLIC warmroute_base Boost::headers Threads::Threads PRIVATE OpenSSL::SSL spdlog::spdlog APART asio.cpp)
# A request nests several coroutine frames, and Asio recycles only two unless told otherwise.
target_compile_definitions(warmroute_net PUBLIC BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED
                                                BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE=16)
