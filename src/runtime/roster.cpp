#include "runtime/roster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/carry_over.hpp"
#include "config/conflicts.hpp"
#include "config/replicas.hpp"

namespace warmroute::runtime {
namespace {

bool answers_to(const config::Pool& pool, const config::Backend& backend, const std::string& name) {
  const auto replicas = config::replicas_of(pool, backend);
  return backend.name == name || std::ranges::count(replicas, name, &config::Replica::name) > 0;
}

bool is_taken(const std::vector<config::Pool>& pools, const std::string& name) {
  return std::ranges::any_of(pools, [&](const config::Pool& pool) {
    return std::ranges::any_of(pool.backends, [&](const auto& backend) { return answers_to(pool, backend, name); });
  });
}

}  // namespace

Roster::Roster(Runtime& runtime, StartWatches start_watches)
    : runtime_(runtime), start_watches_(std::move(start_watches)), declared_(runtime.snapshot()->settings->pools) {}

void Roster::watch_newcomers(const std::shared_ptr<void>& first_look) {
  const auto snapshot = runtime_.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    for (const auto& backend : pool->take_unwatched()) start_watches_(pool, backend, first_look);
  }
}

void Roster::reload(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log) {
  const std::scoped_lock lock(mutex_);
  auto pools = config::carry_over(declared_, runtime_.snapshot()->settings->pools, settings.pools);
  declared_ = std::exchange(settings.pools, std::move(pools));
  runtime_.configure(std::move(settings), std::move(access_log));
}

void Roster::let_go() {
  const std::scoped_lock lock(mutex_);
  runtime_.let_go();
}

Result<std::string> Roster::add(const std::string& pool, config::Backend backend) {
  const Url& url = backend.url;
  const std::scoped_lock lock(mutex_);
  const auto settings = runtime_.snapshot()->settings;
  auto pools = settings->pools;
  if (pool.empty() && pools.size() > 1) return Error{"There are several pools; name one in \"pool\"."};
  const auto home = pool.empty() ? pools.begin() : std::ranges::find(pools, pool, &config::Pool::name);
  if (home == pools.end()) return Error{"There is no such pool; pools are made in the settings file."};
  if (const auto* same = config::find_backend(pools, url)) {
    return Error{fmt::format("Replica {} has that URL already.", same->name)};
  }
  if (config::reaches(url.address, settings->listen) || config::reaches(url.address, settings->admin)) {
    return Error{"That is the gateway's own address."};
  }
  if (backend.name.empty()) backend.name = config::unused_name(home->name, pools, declared_);
  const auto replicas = config::replicas_of(*home, backend);
  const auto has_taken_name = [&](const config::Replica& replica) { return is_taken(pools, replica.name); };
  if (is_taken(pools, backend.name) || std::ranges::any_of(replicas, has_taken_name)) {
    return Error{"A replica has that name already."};
  }
  if (const auto feeds = config::check_feeds(*home, backend, pools); !feeds) return feeds.error();
  home->backends.push_back(std::move(backend));
  change_pools(std::move(pools));
  return replicas.front().name;
}

Result<> Roster::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  auto pools = runtime_.snapshot()->settings->pools;
  for (auto& pool : pools) {
    std::erase_if(pool.backends, [&](const config::Backend& backend) { return answers_to(pool, backend, name); });
    if (pool.backends.empty()) return Error{"A pool needs at least one replica; drain this one, or add another first."};
  }
  change_pools(std::move(pools));
  runtime_.let_go();
  return {};
}

void Roster::change_pools(std::vector<config::Pool> pools) {
  const auto snapshot = runtime_.snapshot();
  config::Settings settings = *snapshot->settings;
  settings.pools = std::move(pools);
  runtime_.configure(std::move(settings), snapshot->access_log);
  watch_newcomers(nullptr);
}

}  // namespace warmroute::runtime
