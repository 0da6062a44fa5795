#include "runtime/roster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/carry_over.hpp"
#include "config/conflicts.hpp"
#include "config/replicas.hpp"

namespace warmroute::runtime {
namespace {

constexpr std::size_t found_replicas_max = 10'000;

bool answers_to(const config::Pool& pool, const config::Backend& backend, const std::string& name) {
  const auto replicas = config::replicas_of(pool, backend);
  return backend.name == name || std::ranges::count(replicas, name, &config::Replica::name) > 0;
}

bool is_taken(const std::vector<config::Pool>& pools, const std::string& name) {
  return std::ranges::any_of(pools, [&](const config::Pool& pool) {
    return std::ranges::any_of(pool.backends, [&](const auto& backend) { return answers_to(pool, backend, name); });
  });
}

// The discovered replica that `matches`, or null.
template <class Matches>
std::shared_ptr<const pool::Backend> find_discovered(const Snapshot& snapshot, Matches matches) {
  for (const auto& pool : snapshot.directory.pools()) {
    for (const auto& backend : pool->members.backends()) {
      if (backend->discovered && matches(*backend)) return backend;
    }
  }
  return nullptr;
}

}  // namespace

Roster::Roster(Runtime& runtime, StartWatches start_watches)
    : runtime_(runtime), start_watches_(std::move(start_watches)), declared_(runtime.snapshot()->settings->pools) {}

void Roster::watch_newcomers(const std::shared_ptr<void>& first_look) {
  const auto snapshot = runtime_.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    for (const auto& backend : pool->members.take_unwatched()) start_watches_(pool, backend, first_look);
  }
}

void Roster::reload(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log) {
  const std::scoped_lock lock(mutex_);
  auto pools = config::carry_over(declared_, runtime_.snapshot()->settings->pools, settings.pools);
  declared_ = std::exchange(settings.pools, std::move(pools));
  runtime_.configure(std::move(settings), std::move(access_log));
  settling_ = true;
  apply_all_found();
}

void Roster::remove_dropped() {
  const std::scoped_lock lock(mutex_);
  settling_ = false;
  runtime_.remove_dropped();
  watch_newcomers(nullptr);
}

Result<> Roster::set_found(const std::string& pool, std::vector<pool::FoundBackend> found) {
  const std::scoped_lock lock(mutex_);
  const auto snapshot = runtime_.snapshot();
  const auto home = std::ranges::find(snapshot->settings->pools, pool, &config::Pool::name);
  if (home == snapshot->settings->pools.end() || !home->discovers()) return {};  // a reload is about to stop the source
  if (found.size() * home->ranks > found_replicas_max) {
    return Error{fmt::format("it has over {} replicas, too many for one pool; split it", found_replicas_max)};
  }
  found_[pool] = std::move(found);
  apply_found(*home, *snapshot);
  if (settling_) return {};
  runtime_.remove_dropped();
  watch_newcomers(nullptr);
  return {};
}

void Roster::apply_found(const config::Pool& pool, const Snapshot& snapshot) {
  std::set<std::string> taken;
  for (const auto& other : snapshot.directory.pools()) {
    const auto found = found_.find(other->name);
    if (other->name == pool.name || found == found_.end() || found->second.empty()) continue;
    for (const auto& backend : other->members.backends()) {
      taken.insert(backend->rank ? backend->name.substr(0, backend->name.rfind('-')) : backend->name);
    }
  }
  const auto fitted = fit_in(found_[pool.name], pool, *snapshot.settings, std::move(taken));
  snapshot.directory.pool_named(pool.name)->members.set_found(pool, fitted);
}

// What was found takes on the pools' new settings. It stays if its source has changed, until the new one answers.
void Roster::apply_all_found() {
  const auto snapshot = runtime_.snapshot();
  const auto& pools = snapshot->settings->pools;
  std::erase_if(found_,
                [&](const auto& entry) { return std::ranges::count(pools, entry.first, &config::Pool::name) == 0; });
  for (const config::Pool& pool : pools) {
    if (!found_.contains(pool.name)) continue;
    if (!pool.discovers()) found_[pool.name].clear();
    apply_found(pool, *snapshot);
  }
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
  const auto is_twin = [&](const pool::Backend& other) { return other.url == url || other.name == backend.name; };
  if (const auto twin = find_discovered(*runtime_.snapshot(), is_twin)) {
    return Error{fmt::format("The discovered replica {} has that URL or name already.", twin->name)};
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
  if (find_discovered(*runtime_.snapshot(), [&](const pool::Backend& backend) { return backend.name == name; })) {
    return Error{"That replica was discovered; drain it, or take it out of its Service or DNS name."};
  }
  auto pools = runtime_.snapshot()->settings->pools;
  for (auto& pool : pools) {
    const auto removed =
        std::erase_if(pool.backends, [&](const config::Backend& backend) { return answers_to(pool, backend, name); });
    if (removed > 0 && pool.backends.empty() && !pool.discovers() && !pool.starts_empty) {
      return Error{"A pool needs at least one replica; drain this one, or add another first."};
    }
  }
  change_pools(std::move(pools));
  runtime_.remove_dropped();
  return {};
}

bool Roster::remove_undeclared(const Url& url) {
  const std::scoped_lock lock(mutex_);
  auto pools = runtime_.snapshot()->settings->pools;
  if (config::find_backend(pools, url) == nullptr || config::find_backend(declared_, url) != nullptr) return false;
  for (auto& pool : pools) std::erase_if(pool.backends, [&](const config::Backend& each) { return each.url == url; });
  change_pools(std::move(pools));
  if (!settling_) runtime_.remove_dropped();
  return true;
}

void Roster::change_pools(std::vector<config::Pool> pools) {
  const auto snapshot = runtime_.snapshot();
  config::Settings settings = *snapshot->settings;
  settings.pools = std::move(pools);
  runtime_.configure(std::move(settings), snapshot->access_log);
  apply_all_found();
  if (!settling_) watch_newcomers(nullptr);
}

}  // namespace warmroute::runtime
