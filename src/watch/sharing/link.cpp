#include "watch/sharing/link.hpp"

#include <random>

#include "telemetry/log.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration catch_up_patience = 10s;
constexpr Duration unreadable_memory = 1min;

core::GatewayId new_gateway_id() {
  std::random_device entropy;
  return (std::uint64_t{entropy()} << 32U) | entropy();
}

}  // namespace

Link::Link(runtime::Runtime& runtime)
    : runtime_(runtime), settings_(runtime.snapshot()->settings->shared_state), self_(new_gateway_id()) {
  runtime_.owners().set_sharing(true);
  follow({});
  teller_ = std::jthread([this](const std::stop_token& stop) { tell(stop); });
  listener_ = std::jthread([this](const std::stop_token& stop) { listen(stop); });
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, catch_up_patience,
                    [&] { return replicas_ == 0 || status_.caught_up || !listening_trouble_.empty(); });
}

Link::~Link() {
  listener_.request_stop();
  teller_ = {};
  listener_ = {};
  runtime_.owners().set_sharing(false);
  for (const auto snapshot = runtime_.snapshot(); const auto& pool : snapshot->directory.pools()) {
    pool::stop_sharing(*pool);
    pool->warming.set_standby(false);
  }
  runtime_.set_sharing(std::nullopt);
}

void Link::set_trouble(std::string& own, const Result<>& result) {
  const std::string trouble = result ? "" : result.error().message;
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(own, trouble) == trouble) return;
  }
  report();
}

void Link::report() {
  const std::scoped_lock lock(mutex_);
  const std::string& trouble = telling_trouble_.empty() ? listening_trouble_ : telling_trouble_;
  const std::string address = to_string(settings_.redis.address);
  status_.connected = trouble.empty();
  status_.warnings.clear();
  if (!status_.connected) {
    const bool wants_password = trouble.find("AUTH") != std::string::npos;
    status_.warnings["shared_state_down"] =
        fmt::format("Redis at {} cannot be used ({}), so this gateway routes by what it sees itself; {}", address,
                    trouble, wants_password ? "check shared_state.password_env" : "sharing resumes when it is back");
  }
  if (status_.unreadable_batches > 0 && Clock::now() < unreadable_at_ + unreadable_memory) {
    status_.warnings["shared_state_secret"] =
        "another gateway's batches cannot be read; give all gateways the same shared_state secret, or each group its "
        "own name";
  }
  if (unknown_replicas_.show_mismatch(Clock::now())) {
    status_.warnings["shared_state_mismatch"] =
        "another gateway uses a pool or a replica that this one lacks, so they cannot share what it holds; give all "
        "gateways the same pool names and backend URLs, or each group its own shared_state.name";
  }
  if (std::exchange(logged_down_, !status_.connected) == status_.connected) {
    if (status_.connected) {
      telemetry::log(telemetry::Level::info, "Redis at {} is back", address);
    } else {
      telemetry::log_line(telemetry::Level::warning, status_.warnings["shared_state_down"]);
    }
  }
  runtime_.set_sharing(status_);
  changed_.notify_all();
}

void Link::pause(const std::stop_token& stop, Duration time) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, time, [] { return false; });
}

}  // namespace warmroute::watch
