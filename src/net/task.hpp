#pragma once

#include <utility>  // Boost 1.81's awaitable.hpp uses it without including it

#include <boost/asio/awaitable.hpp>

namespace warmroute::net {

// A coroutine. One that is awaited in place may take references; one that is spawned takes values.
// g++ 12 destroys aggregate, lambda and ternary temporaries twice inside a co_await expression: name them first.
template <class T = void>
using Task = boost::asio::awaitable<T>;

}  // namespace warmroute::net
