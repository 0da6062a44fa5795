// What a Pool reports of itself.

#include "runtime/pool.hpp"
#include "telemetry/log.hpp"

namespace warmroute::runtime {
namespace {

constexpr std::size_t prefixes_shown = 20;

// True if there is something new to log.
bool update(std::map<std::string, std::string>& warnings, const std::string& code, const std::string& message) {
  if (!message.empty()) return std::exchange(warnings[code], message) != message;
  warnings.erase(code);
  return false;
}

}  // namespace

void Pool::set_warning(const Backend& backend, const std::string& code, const std::string& message) {
  std::unique_lock lock(mutex_);
  if (!is_current(backend) || !update(members_[backend.id].warnings, code, message)) return;
  lock.unlock();
  telemetry::log(telemetry::Level::warning, "{} ({}): {}", backend.name, to_string(backend.url), message);
}

void Pool::set_warning(const std::string& code, const std::string& message) {
  std::unique_lock lock(mutex_);
  if (!update(warnings_, code, message)) return;
  lock.unlock();
  telemetry::log(telemetry::Level::warning, "pool {}: {}", name_, message);
}

PoolStatus Pool::status() const {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  PoolStatus status{.name = name_,
                    .policy = policy_.kind,
                    .index_bytes = router_.index().size_bytes(),
                    .queued = router_.waiting(),
                    .age = now - made_at_,
                    .costs = costs_,
                    .figures = insight_.total(),
                    .top_prefixes = insight_.prefixes().top(prefixes_shown, now),
                    .warming = warming_.status(),
                    .warnings = warnings_};
  for (const Member& member : members_) {
    if (!is_shown(member)) continue;
    const core::Replica& replica = router_.fleet()[member.backend->id];
    const auto peak_bytes = static_cast<double>(router_.index().cache(replica.id).peak_shared_bytes());
    status.replicas.push_back({.backend = member.backend,
                               .usable = replica.health.usable(now),
                               .ejected = replica.health.ejected(now),
                               .membership = replica.membership,
                               .in_flight = replica.load.own_in_flight(),
                               .in_flight_elsewhere = replica.load.in_flight() - replica.load.own_in_flight(),
                               .models = replica.names,
                               .attempts = member.attempts,
                               .figures = insight_.figures(replica.id),
                               .peak_kv_saved_tokens = peak_bytes / replica.learner.bytes_per_token(),
                               .capacity_tokens = replica.learner.capacity_tokens(),
                               .capacity_source = replica.learner.capacity_source(),
                               .prefill_tokens_per_second = insight::prefill_tokens_per_second(replica),
                               .warnings = member.warnings,
                               .decode_tokens_per_second = replica.load.token_times().among(1).per_second(now),
                               .has_counters = insight_.has_counters(replica.id)});
    if (const auto* feed = router_.kv_feeds().find(replica.id)) status.replicas.back().kv_events = feed->status();
    status.peak_kv_saved_tokens += status.replicas.back().peak_kv_saved_tokens;
  }
  add_units(status, now);
  return status;
}

std::vector<insight::Entry> Pool::recent_requests(std::size_t count) const {
  const std::scoped_lock lock(mutex_);
  return insight_.journal().latest(count);
}

std::optional<insight::Entry> Pool::find_request(std::string_view id) const {
  const std::scoped_lock lock(mutex_);
  const insight::Entry* entry = insight_.journal().find(id);
  return entry == nullptr ? std::nullopt : std::optional(*entry);
}

}  // namespace warmroute::runtime
