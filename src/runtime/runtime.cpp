#include "runtime/runtime.hpp"

#include <algorithm>

#include "net/aside.hpp"
#include "runtime/model_routers.hpp"
#include "telemetry/log.hpp"
#include "telemetry/tracer.hpp"

namespace warmroute::runtime {

const config::Pool* Snapshot::settings_of(const pool::Pool& pool) const {
  const auto found = std::ranges::find(settings->pools, pool.name, &config::Pool::name);
  return found == settings->pools.end() ? nullptr : &*found;
}

Runtime::Runtime(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log,
                 std::unique_ptr<telemetry::Recorder> recorder)
    : recorder_(std::move(recorder)), snapshot_(std::make_shared<const Snapshot>()) {
  configure(std::move(settings), std::move(access_log));
}

void Runtime::configure(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log) {
  tenant_caps_->configure(settings.tenants);
  auto others = snapshot()->directory.pools();
  std::vector<std::shared_ptr<pool::Pool>> pools;
  for (const auto& pool : settings.pools) {
    const auto known = std::ranges::find(others, pool.name, &pool::Pool::name);
    if (known == others.end()) {
      pools.push_back(std::make_shared<pool::Pool>(pool, tenant_caps_));
    } else {
      pools.emplace_back(*known)->configure(pool);
      others.erase(known);
    }
  }
  pools.insert(pools.end(), others.begin(), others.end());
  const std::scoped_lock lock(publishing_);
  publish(
      {.settings = std::make_shared<const config::Settings>(std::move(settings)), .access_log = std::move(access_log)},
      pools);
}

// The pools of the settings come first in the directory.
void Runtime::remove_dropped() {
  const std::scoped_lock lock(publishing_);
  auto pools = snapshot_->directory.pools();
  for (; pools.size() > snapshot_->settings->pools.size(); pools.pop_back()) pools.back()->members.close();
  for (const auto& pool : pools) pool->members.remove_dropped();
  publish({.settings = snapshot_->settings, .access_log = snapshot_->access_log}, pools);
}

void Runtime::set_reloads(Reloads reloads) {
  const std::scoped_lock lock(mutex_);
  reloads_ = std::move(reloads);
}

Reloads Runtime::reloads() const {
  const std::scoped_lock lock(mutex_);
  return reloads_;
}

void Runtime::set_sharing(std::optional<SharingStatus> status) {
  const std::scoped_lock lock(mutex_);
  sharing_ = std::move(status);
}

std::optional<SharingStatus> Runtime::sharing() const {
  const std::scoped_lock lock(mutex_);
  return sharing_;
}

void Runtime::set_warning(const std::string& code, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (message.empty()) {
    warnings_.erase(code);
  } else if (warnings_.insert_or_assign(code, message).second) {
    telemetry::log_line(telemetry::Level::warning, message);
  }
}

std::map<std::string, std::string> Runtime::warnings() const {
  auto warnings = reloads().warnings;
  {
    const std::scoped_lock lock(mutex_);
    warnings.insert(warnings_.begin(), warnings_.end());
  }
  if (auto status = sharing()) warnings.merge(status->warnings);
  if (auto story = crash_suspects_.warning(); !story.empty()) warnings["request_ends_engines"] = std::move(story);
  if (auto trouble = tracer_ ? tracer_->trouble() : ""; !trouble.empty()) warnings["traces_lost"] = std::move(trouble);
  for (const auto now = snapshot(); const auto& [name, alias] : now->aliases) {
    for (const Version& version : alias.versions) {
      const Directory& directory = now->directory;
      const bool is_served =
          version.pool == nullptr ? directory.lists(version.model) : directory.serves(*version.pool, version.model);
      if (is_served || version.weight <= 0 || !directory.complete()) continue;
      warnings["alias_target_not_listed"] =
          "no replica serves " + version.label + " for alias " + name + "; compare the name with /v1/models";
    }
  }
  for (const auto now = snapshot(); const config::Pool& pool : now->settings->pools) {
    if (now->directory.complete() && has_idle_weight(pool, *now->settings, now->aliases))
      warnings["weight_ignored"] =
          "pool " + pool.name +
          " shares no endpoint or model with another, so its weight has no effect; remove it, or use aliases";
  }
  const auto unlisted = snapshot()->directory.unlisted_names().warning(Clock::now());
  if (!unlisted.empty()) warnings["unlisted_model_name"] = unlisted;
  if (auto trouble = client_port_tls_.trouble(); !trouble.empty() && !snapshot()->settings->tls.cert_file.empty()) {
    warnings["tls_files"] = std::move(trouble);
  }
  if (auto trouble = admin_port_tls_.trouble(); !trouble.empty()) warnings["tls_files"] = std::move(trouble);
  return warnings;
}

std::shared_ptr<const Snapshot> Runtime::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

void Runtime::set_models(pool::Pool& pool, const pool::Backend& backend, const pool::ModelList& models) {
  if (pool.models.observe(backend, models)) ++lists_set_;
}

// A directory takes as long to make as all lists are long, so the loop does not make it, and a pause follows.
Task<> Runtime::publish_models() {
  const auto republish = [this] {
    const std::scoped_lock lock(publishing_);
    const Time began = Clock::now();
    publish({.settings = snapshot_->settings, .access_log = snapshot_->access_log}, snapshot_->directory.pools());
    return Clock::now() - began;
  };
  for (const std::uint64_t wanted = lists_set_; lists_published_ < wanted;) {
    if (Clock::now() < next_lists_at_) {
      const Duration poll =
          2ms + (50us * static_cast<int>(lists_set_ - lists_published_));  // all of them may wait here
      co_await net::sleep_until(std::min(next_lists_at_, Clock::now() + poll));
      continue;
    }
    next_lists_at_ = Clock::now() + 1min;  // should it throw
    const Duration took = co_await net::Aside(republish);
    next_lists_at_ = Clock::now() + std::min<Duration>(4 * took, 250ms);
  }
}

void Runtime::publish(Snapshot next, const std::vector<std::shared_ptr<pool::Pool>>& pools) {
  const std::uint64_t lists = lists_set_;
  body_budget_.set_bytes_max(next.settings->limits.all_bodies_bytes_max);
  resume_budget_.set_bytes_max(next.settings->limits.all_bodies_bytes_max / 4);
  for (const auto& pool : pools) {
    pool->set_limits(*next.settings);
    const auto own = std::ranges::find(next.settings->pools, pool->name, &config::Pool::name);
    const bool may_be_empty = own != next.settings->pools.end() && (own->discovers() || own->starts_empty);
    next.directory.add(pool, pool->models.of_all(), may_be_empty);
  }
  next.directory.unite_names();
  for (const auto& pool : pools) pool->warming.set_models(next.directory.traits());
  next.directory.remember(snapshot_->directory);
  next.aliases = aliases_for(*next.settings, next.directory);
  for (const auto& alias : next.settings->aliases) {
    if (!next.directory.lists(alias.name)) next.directory.add_own(alias.name);
  }
  for (const auto& router : next.settings->routers) {
    next.directory.add_own(std::string(config::router_prefix) + router.name);
  }
  for (const auto& cascade : next.settings->cascades) {
    next.directory.add_own(std::string(config::cascade_prefix) + cascade.name);
  }
  next.routers = routers_for(next.settings->routers, snapshot_->routers);
  auto other = std::make_shared<const Snapshot>(std::move(next));
  const std::scoped_lock lock(mutex_);
  snapshot_.swap(other);
  lists_published_ = lists;
  version_.fetch_add(1, std::memory_order_release);
}

void Runtime::count_unreadable() {
  const std::scoped_lock lock(mutex_);
  ++counts_.unreadable;
}

void Runtime::count_resumed() {
  const std::scoped_lock lock(mutex_);
  ++counts_.resumed;
}

void Runtime::count_own_error(const std::string& code) {
  const std::scoped_lock lock(mutex_);
  ++counts_.own_errors[code];
}

void Runtime::count_cascade(const std::string& name, std::string_view verdict) {
  const std::scoped_lock lock(mutex_);
  ++counts_.cascades[{name, verdict}];
}

Task<> Runtime::watch_lag(std::string_view kind) {
  for (;;) {
    const Time due = Clock::now() + 100ms;
    co_await net::sleep_until(due);
    const Duration lag = Clock::now() - due;
    const std::scoped_lock lock(mutex_);
    counts_.loop_lags.try_emplace(kind, observe::Histogram{observe::lag_bounds}).first->second.add(lag);
  }
}

GatewayCounts Runtime::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace warmroute::runtime
