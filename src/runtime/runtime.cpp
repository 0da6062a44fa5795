#include "runtime/runtime.hpp"

#include <algorithm>

namespace warmroute::runtime {

Runtime::Runtime(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log,
                 std::unique_ptr<telemetry::Recorder> recorder)
    : recorder_(std::move(recorder)) {
  std::vector<std::shared_ptr<Pool>> pools;
  pools.reserve(settings.pools.size());
  for (const auto& pool : settings.pools) pools.push_back(std::make_shared<Pool>(pool));
  publish(
      {.settings = std::make_shared<const config::Settings>(std::move(settings)), .access_log = std::move(access_log)},
      pools);
}

std::shared_ptr<const Snapshot> Runtime::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

void Runtime::set_models(Pool& pool, const Backend& backend, std::vector<wire::ModelEntry> models) {
  std::vector<std::string> names;
  std::vector<std::string> aliases;
  for (const auto& model : models) {
    names.push_back(model.id);
    aliases.insert(aliases.end(), model.aliases.begin(), model.aliases.end());
  }
  pool.observe_models(backend, std::move(names), std::move(aliases));

  const std::scoped_lock lock(mutex_);
  listings_[&backend] = std::move(models);
  publish({.settings = snapshot_->settings, .access_log = snapshot_->access_log}, snapshot_->directory.pools());
}

void Runtime::publish(Snapshot next, const std::vector<std::shared_ptr<Pool>>& pools) {
  body_budget_.set_bytes_max(next.settings->limits.all_bodies_bytes_max);
  for (const auto& pool : pools) {
    pool->set_limits(*next.settings);
    std::vector<wire::ModelEntry> models;
    bool complete = true;
    for (const auto& backend : pool->backends()) {
      const auto& listing = listings_[backend.get()];
      complete = complete && !listing.empty();
      std::ranges::copy(listing, std::back_inserter(models));
    }
    next.directory.add(pool, models, complete);
  }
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

GatewayCounts Runtime::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace warmroute::runtime
