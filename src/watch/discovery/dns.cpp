#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <set>

#include "net/loop.hpp"
#include "watch/discovery/source.hpp"

namespace warmroute::watch {
namespace {

// Asio calls getaddrinfo on a thread of its own.
Task<Result<std::set<std::string>, boost::system::error_code>> addresses_of(std::string name) {
  using Resolver = boost::asio::ip::tcp::resolver;
  Resolver resolver(net::Loop::current().context());
  boost::system::error_code error;
  Resolver::results_type entries;
  std::coroutine_handle<> task;
  resolver.async_resolve(name, "0", Resolver::numeric_service, [&](const auto& failure, const auto& found) {
    error = failure;
    entries = found;
    unpark(task);
  });
  co_await Park(task);
  if (error) co_return error;
  std::set<std::string> addresses;
  for (const auto& entry : entries) addresses.insert(entry.endpoint().address().to_string());
  co_return addresses;
}

std::vector<pool::FoundBackend> backends_at(const std::set<std::string>& addresses, const Source& source) {
  std::vector<pool::FoundBackend> backends;
  backends.reserve(addresses.size());
  for (const std::string& address : addresses) {
    backends.push_back({.name = source.name_for(address), .url = source.settings().dns});
    backends.back().url.address.host = address;
  }
  return backends;
}

}  // namespace

// Even "no such name" counts as an outage: a resolver in trouble says that too, and probes find the engines that left.
Task<> follow_dns(std::shared_ptr<Source> source, const runtime::Runtime& runtime) {
  while (!source->stopped()) {
    const auto addresses = co_await addresses_of(source->settings().dns.address.host);
    if (addresses) {
      source->works();
      source->found(backends_at(*addresses, *source));
    } else {
      source->failed("it does not resolve: " + addresses.error().message());
      if (addresses.error() == boost::asio::error::host_not_found) source->forget_stopped();
    }
    const Duration interval = runtime.snapshot()->settings->probe_interval;
    co_await net::sleep_for(interval);
  }
}

}  // namespace warmroute::watch
