#include "net/tcp.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cerrno>
#include <vector>

#include "net/loop.hpp"

namespace warmroute::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr Duration address_lifetime = 5s;
constexpr Duration accept_pause = 50ms;
constexpr Duration accept_warning_interval = 10s;
constexpr int accepts_per_turn = 64;

bool out_of_resources(int error) { return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM; }

std::string listen_advice(const error_code& error) {
  if (error == asio::error::address_in_use) return "; stop the program that has it, or choose another port";
  if (error == asio::error::access_denied) return "; ports below 1024 need privileges";
  return "; use an address of this machine, such as 127.0.0.1 or 0.0.0.0";
}

Task<Result<Stream, Fault>> connect_to(tcp::endpoint endpoint, Time deadline) {
  Descriptor descriptor(::socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor.is_open()) co_return out_of_resources(errno) ? Fault::no_descriptors : Fault::unreachable;

  int error = ::connect(descriptor.get(), endpoint.data(), static_cast<socklen_t>(endpoint.size())) == 0 ? 0 : errno;
  Socket socket(std::move(descriptor));
  if (error == EINPROGRESS) {
    const auto ready = co_await socket.wait(Socket::Ready::to_write, deadline);
    if (!ready) co_return ready.error();
    socklen_t size = sizeof error;
    ::getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) co_return error == ECONNREFUSED ? Fault::refused : Fault::unreachable;
  co_return Stream(std::move(socket));
}

}  // namespace

Result<Listener> listen(const HostPort& address) {
  try {
    asio::io_context context;
    const auto found = tcp::resolver(context).resolve(address.host, std::to_string(address.port));
    // "localhost" should reach clients that know only IPv4.
    const auto v4 = std::ranges::find_if(found, [](auto& entry) { return entry.endpoint().address().is_v4(); });
    tcp::acceptor acceptor(context, (v4 == found.end() ? found.begin() : v4)->endpoint());
    acceptor.native_non_blocking(true);
    const auto port = acceptor.local_endpoint().port();
    return Listener{.descriptor = Descriptor(acceptor.release()), .address = {.host = address.host, .port = port}};
  } catch (const boost::system::system_error& error) {
    return Error{fmt::format("cannot listen on {}: {}{}", to_string(address), error.code().message(),
                             listen_advice(error.code()))};
  }
}

Task<> accept_all(Socket& socket, const std::function<void(Descriptor)>& accepted) {
  Time quiet_until;
  for (;;) {
    const auto ready = co_await socket.wait(Socket::Ready::to_read, never);
    if (!ready) co_return;
    int error = 0;
    for (int count = 0; count < accepts_per_turn && error == 0; ++count) {
      Descriptor connection(::accept4(socket.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      error = connection.is_open() ? 0 : errno;
      if (error == 0) accepted(std::move(connection));
    }
    if (!out_of_resources(error)) continue;
    if (Clock::now() >= quiet_until) {
      spdlog::warn("out of file descriptors, so new connections wait; raise the limit (ulimit -n, LimitNOFILE)");
      quiet_until = Clock::now() + accept_warning_interval;
    }
    co_await sleep_for(accept_pause);
  }
}

Task<> accept_all(Listener listener, const std::function<void(Descriptor)>& accepted) {
  Socket socket(std::move(listener.descriptor));
  listener.shutter->socket = &socket;
  co_await accept_all(socket, accepted);
  listener.shutter->socket = nullptr;
}

struct Dialer::Addresses {
  std::vector<tcp::endpoint> endpoints;
  Time fresh_until;
  bool resolving = false;
  std::vector<std::weak_ptr<Event>> waiters;

  // A failed look-up keeps the last answer.
  void resolved(const tcp::resolver::results_type& found) {
    if (!found.empty()) endpoints.assign(found.begin(), found.end());
    if (!endpoints.empty()) fresh_until = Clock::now() + address_lifetime;
    resolving = false;
    for (const auto& waiter : std::exchange(waiters, {})) {
      if (const auto event = waiter.lock()) event->set();
    }
  }
};

Dialer::Dialer(HostPort address) : address_(std::move(address)), addresses_(std::make_shared<Addresses>()) {
  error_code is_a_name;
  const auto literal = asio::ip::make_address(address_.host, is_a_name);
  if (is_a_name) return;
  addresses_->endpoints.emplace_back(literal, address_.port);
  addresses_->fresh_until = never;
}

Dialer::~Dialer() = default;

Task<> Dialer::resolve(Time deadline) {
  if (!std::exchange(addresses_->resolving, true)) {
    const auto resolver = std::make_shared<tcp::resolver>(Loop::current().context());
    resolver->async_resolve(
        address_.host, std::to_string(address_.port),
        [resolver, addresses = addresses_](const error_code&, const auto& found) { addresses->resolved(found); });
  }
  // An old answer serves while the new one is looked up.
  if (!addresses_->endpoints.empty()) co_return;
  const auto answered = std::make_shared<Event>();
  std::erase_if(addresses_->waiters, [](const auto& waiter) { return waiter.expired(); });
  addresses_->waiters.push_back(answered);
  co_await answered->wait(deadline);
}

Task<Result<Stream, Fault>> Dialer::connect(Time deadline) {
  if (Clock::now() >= addresses_->fresh_until) co_await resolve(deadline);
  const auto endpoints = addresses_->endpoints;
  Fault fault = Fault::unresolved;
  auto untried = std::ssize(endpoints);
  for (const auto& endpoint : endpoints) {
    // Each address gets a share of the time, so that a silent one does not hide the others.
    const Time now = Clock::now();
    auto stream = co_await connect_to(endpoint, now + ((deadline - now) / untried--));
    if (stream) co_return stream;
    fault = stream.error();
  }
  co_return fault;
}

}  // namespace warmroute::net
