#include "proxy/tenants/separation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "proxy/problems.hpp"
#include "proxy/tenants/screen.hpp"
#include "runtime/isolation.hpp"

namespace warmroute::proxy {
namespace {

using runtime::Engine;

// Where the salt reaches the cache, by the engines' source. They accept and ignore it elsewhere.
constexpr auto vllm_salted_paths = std::to_array<std::string_view>(
    {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/v1/embeddings", "/v1/rerank",
     "/v2/rerank", "/rerank", "/v1/score", "/score", "/classify", "/pooling", "/inference/v1/generate"});
constexpr auto sglang_salted_paths = std::to_array<std::string_view>(
    {"/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/generate"});
// Where llama.cpp obeys cache_prompt. Its own /completions does too, but tells which slot held a similar prompt.
constexpr auto llama_uncached_paths = std::to_array<std::string_view>(
    {"/v1/chat/completions", "/chat/completions", "/v1/completions", "/v1/responses", "/responses"});

enum class Means : std::uint8_t { own_cache, no_reuse, none };

Means means_of(Engine engine, const config::Pool& pool, const Work& work) {
  if (!work.salted) return Means::none;
  const auto among = [&work](const auto& paths) { return std::ranges::find(paths, work.path) != paths.end(); };
  if (engine == Engine::llama_cpp) return among(llama_uncached_paths) ? Means::no_reuse : Means::none;
  if (!runtime::heeds_salt(pool, engine)) return Means::none;
  const bool heeded =
      engine == Engine::unknown || (engine == Engine::vllm ? among(vllm_salted_paths) : among(sglang_salted_paths));
  return heeded ? Means::own_cache : Means::none;
}

}  // namespace

Work work_of(const Call& call, std::string_view model) {
  if (call.body() == Call::Body::none || !computes(call.request(), call.route())) return {};
  std::string_view path = call.request().path();
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return {.model = model,
          .path = path,
          .salted = call.body() == Call::Body::object && call.route().api != prompt::Api::inputs};
}

Separation separation_in(const runtime::Pool& pool, const Work& work, const runtime::Snapshot& snapshot, Hash only) {
  const config::Settings& settings = *snapshot.settings;
  if (work.path.empty() || !runtime::separates_caches(settings)) return {};
  const auto own = std::ranges::find(settings.pools, pool.name(), &config::Pool::name);
  if (own == settings.pools.end()) return {.possible = false};

  // The usual case, which needs no look at each replica.
  const auto& engines = snapshot.directory.engines_of(pool);
  const auto is_salted = [&](Engine engine) { return means_of(engine, *own, work) == Means::own_cache; };
  if (!engines.empty() && std::ranges::all_of(engines, is_salted)) return {};

  const bool listed = snapshot.directory.lists(pool, work.model);
  const bool any_listed = snapshot.directory.lists_any(pool);
  Separation separation{.finds_cache = false};
  bool all_may = true;
  for (const runtime::ListedReplica& replica : snapshot.directory.replicas_of(pool)) {
    const bool serves = listed ? replica.lists(work.model) : !any_listed || !replica.names.empty();
    if (only == 0 ? !serves : replica.key != only) continue;
    Means means = means_of(replica.engine, *own, work);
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

wire::Problem cannot_separate(const runtime::Pool& pool, const Work& work) {
  // Its engines may yet turn out to be of a kind that can.
  if (!pool.any_usable(work.model)) return refused(core::Refusal::no_replica, pool.name());
  constexpr std::size_t bytes_shown_max = 200;
  return {403, "no_tenant_isolation",
          fmt::format("The engines of pool \"{}\" cannot keep tenants' caches apart on {}. {}.", pool.name(),
                      work.path.substr(0, bytes_shown_max), runtime::isolation_advice)};
}

}  // namespace warmroute::proxy
