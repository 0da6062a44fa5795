// Asio's own implementation, compiled once.
#include <utility>

#include <boost/asio/impl/src.hpp>
