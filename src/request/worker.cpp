#include "request/worker.hpp"

#include <random>

#include "net/loop.hpp"

namespace warmroute {
namespace {

std::uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<std::uint64_t>()(device);
}

}  // namespace

Worker::Worker(runtime::Runtime& runtime) : runtime_(runtime), random_(random_seed()) {
  server_limits_.body.budget = &runtime.body_budget();
}

const std::shared_ptr<const runtime::Snapshot>& Worker::snapshot() {
  const auto version = runtime_.version();
  if (version == std::exchange(snapshot_version_, version)) return snapshot_;
  snapshot_ = runtime_.snapshot();
  const config::Limits& limits = snapshot_->settings->limits;
  server_limits_.head_bytes_max = limits.head_bytes_max;
  server_limits_.head_timeout = limits.head_timeout;
  server_limits_.write_patience = limits.silence_timeout;
  server_limits_.body.bytes_max = limits.body_bytes_max;
  server_limits_.body.patience = limits.body_timeout;
  return snapshot_;
}

const net::ServerLimits& Worker::server_limits() {
  snapshot();
  return server_limits_;
}

Worker::Destination& Worker::destination_of(const std::shared_ptr<const pool::Backend>& backend) {
  Destination& destination = destinations_[backend.get()];
  if (destination.backend.expired())
    destination = {.backend = backend,
                   .origin = std::make_unique<net::Origin>(backend->url, net::OriginLimits{}, backend->tls)};
  return destination;
}

net::Origin& Worker::origin(const std::shared_ptr<const pool::Backend>& backend) {
  return *destination_of(backend).origin;
}

Time& Worker::confirmed_until(const std::shared_ptr<const pool::Backend>& backend) {
  return destination_of(backend).confirmed_until;
}

std::string Worker::new_request_id() {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string id = "wr-0000000000000000";
  auto digit = id.rbegin();
  for (std::uint64_t rest = random_.next(); rest != 0; rest /= digits.size()) *digit++ = digits[rest % digits.size()];
  return id;
}

Task<> Worker::tidy() {
  for (;;) {
    co_await net::sleep_for(look_interval);
    std::erase_if(destinations_, [](const auto& entry) { return entry.second.backend.expired(); });
    for (auto& entry : destinations_) entry.second.origin->close_expired(Clock::now());
    snapshot();  // a request that is being read gets new limits too
    for (const auto& pool : snapshot_->directory.pools()) pool->response_cache.expire();
    const Time now = Clock::now();
    for (auto next = watched_.begin(); next != watched_.end();) (next++)->look(now);
  }
}

}  // namespace warmroute
