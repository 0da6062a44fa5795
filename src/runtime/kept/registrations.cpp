#include "runtime/kept/registrations.hpp"

#include <fmt/core.h>

#include "config/replicas.hpp"
#include "telemetry/log.hpp"

namespace warmroute::runtime {
namespace {

constexpr const char* lease_prefix = "lease/";
constexpr const char* lease_ended = "ended";
constexpr std::size_t leases_max = 4096;
// For renewals that were held up by an outage to arrive.
constexpr Duration lease_grace = 2s;

std::string lease_key(const Url& url) { return fmt::format("{}{:x}", lease_prefix, hash_bytes(to_string(url))); }

// It outlives the lease, so that a longer one from before cannot come back.
std::chrono::seconds record_lifetime(Duration lease, const std::optional<Record>& before) {
  const std::uint64_t now = unix_milliseconds();
  const std::chrono::milliseconds left(before && before->expires > now ? before->expires - now : 0);
  return std::chrono::floor<std::chrono::seconds>(std::max<Duration>(lease + 1min, left));
}

}  // namespace

Result<Registrations::Granted> Registrations::grant(Newcomer newcomer) {
  const std::scoped_lock lock(mutex_);
  const auto settings = runtime_.snapshot()->settings;
  // Another gateway may have more pools.
  if (newcomer.pool.empty() && settings->pools.size() == 1) newcomer.pool = settings->pools.front().name;
  const std::string key = lease_key(newcomer.backend.url);
  const bool is_renewal = leases_.contains(key);
  const auto name = admit(key, newcomer);
  if (!name) return name.error();
  records_.put(key, to_string(newcomer), record_lifetime(*newcomer.lease, records_.find(key)));
  if (const auto record = records_.find(key)) hear(*record);
  return Granted{.name = *name, .is_renewal = is_renewal};
}

Result<std::string> Registrations::admit(const std::string& key, const Newcomer& newcomer) {
  const auto known = leases_.find(key);
  if (known == leases_.end() && leases_.size() >= leases_max) {
    return Error{fmt::format("{} replicas have leases, which is the most; split the fleet.", leases_max)};
  }
  if (known != leases_.end() && known->second.trouble.empty()) {
    const Newcomer& before = known->second.newcomer;
    if (before.pool != newcomer.pool || before.backend != newcomer.backend) {
      return Error{fmt::format("Replica {} has that URL with other details; DELETE it, or let its lease lapse.",
                               before.backend.name)};
    }
    // A reload may have renamed it, or dropped its pool.
    for (const auto settings = runtime_.snapshot()->settings; const config::Pool& pool : settings->pools) {
      const auto same = std::ranges::find(pool.backends, newcomer.backend.url, &config::Backend::url);
      if (same != pool.backends.end()) return config::replicas_of(pool, *same).front().name;
    }
  }
  auto name = roster_.add(newcomer.pool, newcomer.backend);
  if (!name) return name;
  leases_[key] = {.newcomer = newcomer};
  telemetry::log(telemetry::Level::info, "{} ({}) has registered", *name, to_string(newcomer.backend.url));
  return name;
}

bool Registrations::end(const Url& url) {
  const std::scoped_lock lock(mutex_);
  const std::string key = lease_key(url);
  if (!leases_.contains(key)) return false;
  records_.put(key, lease_ended, record_lifetime({}, records_.find(key)));
  return dismiss(key, "ended");
}

void Registrations::follow() {
  const std::scoped_lock lock(mutex_);
  records_.for_each(lease_prefix, [this](const Records::Held& held) { hear(held.record); });
  // During an outage renewals may not reach us, and probes still take out what is dead.
  const auto in_touch_since = records_.in_touch_since();
  const bool may_lapse = in_touch_since && Clock::now() >= *in_touch_since + lease_grace;
  std::vector<std::string> lapsed;
  std::string trouble;
  for (const auto& [key, lease] : leases_) {
    if (may_lapse && lease.ends_at <= unix_milliseconds()) lapsed.push_back(key);
    if (lease.trouble.empty()) continue;
    trouble = fmt::format("{} has a lease, and cannot join this gateway's pool {}: {}",
                          to_string(lease.newcomer.backend.url), lease.newcomer.pool, lease.trouble);
  }
  for (const auto& key : lapsed) dismiss(key, "lapsed");
  runtime_.set_warning("registration_refused", trouble);
}

void Registrations::hear(const Record& record) {
  auto known = leases_.find(record.key);
  if (known != leases_.end() && known->second.stamp == record.stamp &&
      (known->second.trouble.empty() || known->second.tried_in == runtime_.version())) {
    return;
  }
  const auto newcomer = read_newcomer(record.value);
  const std::uint64_t ends_at = newcomer && newcomer->lease ? record.stamp + (*newcomer->lease / 1ms) : 0;
  const bool is_over = ends_at <= unix_milliseconds();
  if (known != leases_.end()) {
    const Newcomer& before = known->second.newcomer;
    if (!newcomer || before.pool != newcomer->pool || before.backend != newcomer->backend) dismiss(record.key, "ended");
  }
  if (is_over) return;
  const auto name = admit(record.key, *newcomer);
  if (!leases_.contains(record.key) && leases_.size() >= leases_max) return;
  leases_[record.key] = {.newcomer = *newcomer,
                         .stamp = record.stamp,
                         .ends_at = ends_at,
                         .trouble = name ? "" : name.error().message,
                         .tried_in = runtime_.version()};
}

bool Registrations::dismiss(const std::string& key, std::string_view cause) {
  const auto entry = leases_.extract(key);
  const config::Backend& backend = entry.mapped().newcomer.backend;
  if (!entry.mapped().trouble.empty() || !roster_.remove_undeclared(backend.url)) return false;
  telemetry::log(telemetry::Level::info, "{} was removed, since its lease has {}", backend.name, cause);
  return true;
}

std::optional<Duration> Registrations::time_left(const Url& url) const {
  const std::scoped_lock lock(mutex_);
  const auto known = leases_.find(lease_key(url));
  if (known == leases_.end() || !known->second.trouble.empty()) return std::nullopt;
  const std::uint64_t now = unix_milliseconds();
  return std::chrono::milliseconds(std::max(known->second.ends_at, now) - now);
}

}  // namespace warmroute::runtime
