#include "runtime/runtime.hpp"

#include <algorithm>

#include "runtime/model_routers.hpp"

namespace warmroute::runtime {

Runtime::Runtime(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log,
                 std::unique_ptr<telemetry::Recorder> recorder)
    : recorder_(std::move(recorder)), snapshot_(std::make_shared<const Snapshot>()) {
  configure(std::move(settings), std::move(access_log));
}

void Runtime::configure(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log) {
  tenant_caps_->configure(settings.tenants);
  auto others = snapshot()->directory.pools();
  std::vector<std::shared_ptr<Pool>> pools;
  for (const auto& pool : settings.pools) {
    const auto known = std::ranges::find(others, pool.name, &Pool::name);
    if (known == others.end()) {
      pools.push_back(std::make_shared<Pool>(pool, tenant_caps_));
    } else {
      pools.emplace_back(*known)->configure(pool);
      others.erase(known);
    }
  }
  pools.insert(pools.end(), others.begin(), others.end());
  const std::scoped_lock lock(mutex_);
  publish(
      {.settings = std::make_shared<const config::Settings>(std::move(settings)), .access_log = std::move(access_log)},
      pools);
}

// The pools of the settings come first in the directory.
void Runtime::let_go() {
  const std::scoped_lock lock(mutex_);
  auto pools = snapshot_->directory.pools();
  for (; pools.size() > snapshot_->settings->pools.size(); pools.pop_back()) pools.back()->close();
  for (const auto& pool : pools) pool->let_go();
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

std::map<std::string, std::string> Runtime::warnings() const {
  auto warnings = reloads().warnings;
  if (auto status = sharing()) warnings.merge(status->warnings);
  if (auto story = crash_suspects_.warning(); !story.empty()) warnings["request_ends_engines"] = std::move(story);
  const auto unlisted = snapshot()->directory.unlisted_names().warning(Clock::now());
  if (!unlisted.empty()) warnings["unlisted_model_name"] = unlisted;
  if (auto trouble = client_port_tls_.trouble(); !trouble.empty() && !snapshot()->settings->tls.cert_file.empty()) {
    warnings["tls_files"] = std::move(trouble);
  }
  return warnings;
}

std::shared_ptr<const Snapshot> Runtime::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

void Runtime::set_models(Pool& pool, const Backend& backend, const std::vector<wire::ModelEntry>& models) {
  if (!pool.observe_models(backend, models)) return;
  const std::scoped_lock lock(mutex_);
  publish({.settings = snapshot_->settings, .access_log = snapshot_->access_log}, snapshot_->directory.pools());
}

void Runtime::publish(Snapshot next, const std::vector<std::shared_ptr<Pool>>& pools) {
  body_budget_.set_bytes_max(next.settings->limits.all_bodies_bytes_max);
  for (const auto& pool : pools) {
    pool->set_limits(*next.settings);
    const auto own = std::ranges::find(next.settings->pools, pool->name(), &config::Pool::name);
    next.directory.add(pool, pool->listing(), own != next.settings->pools.end() && own->discovers());
  }
  next.directory.unite_names();
  for (const auto& pool : pools) pool->warming().set_models(next.directory.traits());
  next.directory.remember(snapshot_->directory);
  for (const auto& router : next.settings->routers) {
    next.directory.add_own(std::string(config::router_prefix) + router.name);
  }
  for (const auto& cascade : next.settings->cascades) {
    next.directory.add_own(std::string(config::cascade_prefix) + cascade.name);
  }
  next.routers = routers_for(next.settings->routers, snapshot_->routers);
  snapshot_ = std::make_shared<const Snapshot>(std::move(next));
  version_.fetch_add(1, std::memory_order_release);
}

void Runtime::count_unreadable() {
  const std::scoped_lock lock(mutex_);
  ++counts_.unreadable;
}

void Runtime::count_own_error(const std::string& code) {
  const std::scoped_lock lock(mutex_);
  ++counts_.own_errors[code];
}

void Runtime::count_cascade(const std::string& name, std::string_view verdict) {
  const std::scoped_lock lock(mutex_);
  ++counts_.cascades[{name, verdict}];
}

GatewayCounts Runtime::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace warmroute::runtime
