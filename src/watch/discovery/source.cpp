#include "watch/discovery/source.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "telemetry/log.hpp"

namespace warmroute::watch {
namespace {

constexpr const char* failed_code = "discovery_failed";
constexpr const char* unusable_code = "discovery_unusable";
constexpr const char* empty_code = "discovery_empty";
constexpr const char* set_is_kept = "; meanwhile the pool keeps the replicas that it has";

}  // namespace

Source::Source(Settings settings, std::shared_ptr<pool::Pool> pool, runtime::Roster& roster, FirstLook first_look)
    : settings_(std::move(settings)), pool_(std::move(pool)), roster_(roster), first_look_(std::move(first_look)) {}

void Source::found(std::vector<pool::FoundBackend> backends) {
  if (stopped_) return;
  const auto ready = std::ranges::count_if(backends, &pool::FoundBackend::takes_requests);
  if (last_ != backends) {
    if (const auto taken = roster_.set_found(pool_->name, backends); !taken) {
      unusable(taken.error().message);
      return;
    }
    telemetry::log(telemetry::Level::info, "pool {}: {} has {} ready of {}", pool_->name,
                   config::describe_source(settings_.service, settings_.dns), ready, backends.size());
  }
  warn(empty_code, ready > 0 ? "" : "it has no ready pod; check its name, its selector and its pods' readiness");
  warn(unusable_code, "");
  last_ = std::move(backends);
  first_look_.reset();
}

void Source::unusable(const std::string& cause) {
  warn(empty_code, "");
  warn(unusable_code, cause + set_is_kept);
  first_look_.reset();
}

void Source::failed(const std::string& cause) {
  warn(failed_code, cause + set_is_kept);
  failing_ = true;
  first_look_.reset();
}

void Source::works() {
  if (!std::exchange(failing_, false) || stopped_) return;
  warn(failed_code, "");
  telemetry::log(telemetry::Level::info, "pool {}: discovery works again", pool_->name);
}

void Source::forget_stopped() {
  if (stopped_ || !last_ || last_->empty()) return;
  std::set<std::string> alive;
  for (const auto& replica : pool::status_of(*pool_).replicas) {
    if (!replica.warnings.contains("probe_failed")) alive.insert(replica.backend->url.address.host);
  }
  auto kept = *last_;
  const auto has_stopped = [&alive](const auto& backend) { return !alive.contains(backend.url.address.host); };
  if (std::erase_if(kept, has_stopped) > 0 && roster_.set_found(pool_->name, kept)) last_ = std::move(kept);
}

void Source::stop() {
  for (const char* code : {failed_code, unusable_code, empty_code}) warn(code, "");
  stopped_ = true;
  first_look_.reset();
}

void Source::warn(const char* code, const std::string& cause) {
  if (stopped_) return;
  pool_->warnings.set(code,
                      cause.empty() ? "" : config::describe_source(settings_.service, settings_.dns) + ": " + cause);
}

}  // namespace warmroute::watch
