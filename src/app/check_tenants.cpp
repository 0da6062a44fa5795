#include "app/check_tenants.hpp"

#include <fmt/core.h>

#include <future>
#include <utility>

#include "net/loop.hpp"
#include "runtime/isolation.hpp"
#include "watch/engine_probe.hpp"

namespace warmroute::app {
namespace {

Task<> ask_about_isolation(const config::Settings* settings, config::Pool pool, pool::Backend backend,
                           std::promise<std::string> trouble) {
  watch::Prober prober(backend);
  const auto listing = co_await prober.get("/v1/models");
  if (watch::is_ok(listing)) {
    auto parsed = wire::parse_model_list(listing->body);
    const auto models = std::make_shared<const pool::ModelList>(parsed ? std::move(*parsed) : pool::ModelList());
    watch::EngineProbe engine;
    co_await engine.identify(prober, *models);
    const pool::ReplicaListing replica{.models = models, .build = engine.identity().build};
    trouble.set_value(runtime::isolation_trouble(*settings, pool, replica));
  } else {
    trouble.set_value(fmt::format("GET /v1/models failed ({}), so it is unknown whether it can isolate tenants",
                                  watch::describe(listing)));
  }
}

}  // namespace

std::vector<std::string> isolation_warnings(const config::Settings& settings, bool probe) {
  if (!runtime::separates_caches(settings)) return {};
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, std::future<std::string>>> asked;
  net::Loop loop("check");
  for (const config::Pool& pool : settings.pools) {
    const bool declared_salted = pool.send_cache_salt && pool.tenant_isolation == config::TenantIsolation::salt;
    if (pool.tenant_isolation == config::TenantIsolation::none || (declared_salted && !probe)) continue;
    if (!probe) {
      warnings.push_back(
          fmt::format("pool {} refuses tenants or reuses no prompt where it cannot isolate them by a salt; --probe "
                      "asks its engines",
                      pool.name));
    } else {
      for (const config::Backend& backend : pool.backends) {
        std::promise<std::string> trouble;
        asked.emplace_back(backend.name, trouble.get_future());
        loop.spawn(ask_about_isolation(&settings, pool,
                                       {.name = backend.name,
                                        .url = backend.url,
                                        .api_key = pool.api_key,
                                        .tls = net::tls_context_for(backend.url, pool.tls)},
                                       std::move(trouble)));
      }
    }
  }
  for (auto& [name, answer] : asked) {
    if (const std::string trouble = answer.get(); !trouble.empty())
      warnings.push_back(fmt::format("{}: {}", name, trouble));
  }
  return warnings;
}

}  // namespace warmroute::app
