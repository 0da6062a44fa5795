#include "features/tenants/separation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

#include "apis/problems.hpp"
#include "features/tenants/screen.hpp"
#include "runtime/isolation.hpp"

namespace warmroute::features {
namespace {

using runtime::Salting;

constexpr auto oldest_salted_paths =
    std::to_array<std::string_view>({"/v1/chat/completions", "/v1/completions", "/v1/responses"});

enum class Means : std::uint8_t { own_cache, no_reuse, none };

Means means_of(const engines::Build& build, const config::Pool& pool, const Work& work) {
  const engines::Isolation& isolation = build.kind->isolation;
  if (!work.salted) return Means::none;
  const auto among = [&work](const auto& paths) { return std::ranges::find(paths, work.path) != paths.end(); };
  if (!isolation.uncached_paths.empty()) return among(isolation.uncached_paths) ? Means::no_reuse : Means::none;
  const Salting salting = runtime::salting_of(pool, build);
  if (salting == Salting::nowhere || (salting == Salting::oldest_routes && !among(oldest_salted_paths))) {
    return Means::none;
  }
  // The operator vouches for a kind of which we know no salt.
  const bool heeded = isolation.salted_paths.empty() || among(isolation.salted_paths);
  return heeded ? Means::own_cache : Means::none;
}

}  // namespace

Work work_of(const apis::Call& call, std::string_view model) {
  if (call.body() == apis::Call::Body::none || !computes(call.request(), call.route())) return {};
  std::string_view path = call.request().path();
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return {.model = model,
          .path = path,
          .salted = call.body() == apis::Call::Body::object && call.route().api != prompt::Api::inputs};
}

Separation separation_in(const pool::Pool& pool, const Work& work, const runtime::Snapshot& snapshot, Hash only) {
  const config::Settings& settings = *snapshot.settings;
  if (work.path.empty() || !runtime::separates_caches(settings)) return {};
  const auto own = std::ranges::find(settings.pools, pool.name, &config::Pool::name);
  if (own == settings.pools.end()) return {.possible = false};

  // The usual case, which needs no look at each replica.
  const auto& builds = snapshot.directory.builds_of(pool);
  const auto is_salted = [&](const auto& build) { return means_of(build, *own, work) == Means::own_cache; };
  if (!builds.empty() && std::ranges::all_of(builds, is_salted)) return {};

  const bool listed = snapshot.directory.lists(pool, work.model);
  const bool any_listed = snapshot.directory.lists_any(pool);
  Separation separation{.finds_cache = false};
  bool all_may = true;
  for (const runtime::ListedReplica& replica : snapshot.directory.replicas_of(pool)) {
    const bool serves = listed ? replica.lists(work.model) : !any_listed || !replica.names.empty();
    if (only == 0 ? !serves : replica.key != only) continue;
    Means means = means_of(replica.build, *own, work);
    if (means != Means::own_cache && !runtime::must_isolate(settings, *own, replica)) means = Means::own_cache;
    if (means == Means::none) {
      all_may = false;
      continue;
    }
    separation.replicas.push_back(replica.key);
    (means == Means::no_reuse ? separation.forbids_reuse : separation.finds_cache) = true;
  }
  separation.possible = !separation.replicas.empty();
  if (all_may) separation.replicas.clear();
  std::ranges::sort(separation.replicas);
  return separation;
}

wire::Problem cannot_separate(const pool::Pool& pool, const Work& work, const runtime::Snapshot& snapshot) {
  // Its engines may yet turn out to be of a kind that can.
  if (!pool.health.any_usable(work.model)) return apis::refused(core::Refusal::no_replica, pool.name);
  const auto& pools = snapshot.settings->pools;
  const auto own = std::ranges::find(pools, pool.name, &config::Pool::name);
  const auto upgrade_helps = [&](const engines::Build& build) {
    constexpr engines::Release latest{std::numeric_limits<std::uint32_t>::max()};
    return !build.kind->isolation.salted_paths.empty() &&
           means_of({.kind = build.kind, .release = latest}, *own, work) == Means::own_cache;
  };
  const auto& builds = snapshot.directory.builds_of(pool);
  const auto old = own == pools.end() ? builds.end() : std::ranges::find_if(builds, upgrade_helps);
  const std::string advice =
      old == builds.end() ? std::string(runtime::isolation_advice) : runtime::upgrade_advice(*old->kind);
  constexpr std::size_t bytes_shown_max = 200;
  return {403, "no_tenant_isolation",
          fmt::format("The engines of pool \"{}\" cannot keep tenants' caches apart on {}. {}.", pool.name,
                      work.path.substr(0, bytes_shown_max), advice)};
}

}  // namespace warmroute::features
