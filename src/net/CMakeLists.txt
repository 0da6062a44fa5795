warmroute_library(PUBLIC warmroute_base Boost::headers Threads::Threads PRIVATE OpenSSL::SSL spdlog::spdlog APART asio.cpp)
target_compile_definitions(warmroute_net PUBLIC BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED)
