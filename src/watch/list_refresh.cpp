#include "watch/list_refresh.hpp"

#include <algorithm>
#include <map>

#include "net/loop.hpp"
#include "watch/prober.hpp"
#include "wire/json_text.hpp"

namespace warmroute::watch {
namespace {

// Rounds are polled for, so that no flood of unknown names makes more of them than this allows.
constexpr Duration round_pause = 50ms;
constexpr Duration round_pause_per_replica = 2ms;
constexpr Duration listing_patience = 1s;
constexpr Duration resolving_patience = 20s;  // an adapter may have to be downloaded
constexpr std::size_t spread_adapters_max = 8;

// Ends the wait of whoever made it, once the last copy has gone.
class Errands {
 public:
  [[nodiscard]] std::shared_ptr<void> token() const { return token_; }

  Task<> wait(Duration patience) {
    token_ = nullptr;
    co_await done_->wait(Clock::now() + patience);
  }

 private:
  std::shared_ptr<net::Event> done_ = std::make_shared<net::Event>();
  std::shared_ptr<void> token_{nullptr, [done = done_](void*) { done->set(); }};
};

void keep_template_orders(std::span<const wire::ModelEntry> earlier, std::span<wire::ModelEntry> models) {
  std::map<std::string_view, TemplateOrder> orders;
  for (const wire::ModelEntry& model : earlier) orders[model.template_owner()] = model.order;
  for (wire::ModelEntry& model : models) model.order = orders[model.template_owner()];
}

// With an `adapter`, only after the engine has found it. Whether it has is for the list to say, since an engine may
// accept any name.
Task<> relist(runtime::Runtime& runtime, std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend,
              std::string adapter, [[maybe_unused]] std::shared_ptr<void> errand) {
  Prober prober(*backend);
  const engines::Kind& kind = *backend->build().kind;
  if (!adapter.empty()) {
    const std::string body = R"({"prompt":"","model":)" + wire::json_string(adapter) + "}";
    const auto found = co_await prober.post(kind.resolving_path, body, resolving_patience);
    if (!is_ok(found)) co_return;
  }
  const auto listing = co_await prober.get("/v1/models");
  if (!is_ok(listing)) co_return;
  auto models = wire::parse_model_list(listing->body);
  if (!models || models->empty()) co_return;
  // Another kind of engine at this address is for the probes to identify.
  if (engines::kind_owning(models->front().owner).owner != kind.owner) co_return;
  engines::add_implied_names(kind, *models);
  keep_template_orders(*pool->models.of(*backend).models, *models);
  runtime.set_models(*pool, *backend, *models);
  co_await runtime.publish_models();
}

Task<> resolve(runtime::Runtime& runtime, std::string adapter) {
  const auto snapshot = runtime.snapshot();
  Errands errands;
  if (!snapshot->directory.lists(adapter)) {
    for (const auto& pool : snapshot->directory.pools()) {
      for (const auto& backend : pool->models.resolvers_of(adapter)) {
        net::spawn(relist(runtime, pool, backend, adapter, errands.token()));
      }
    }
  }
  co_await errands.wait(resolving_patience);
  runtime.list_rounds().end_search(adapter);
}

// Returns how many replicas were asked.
Task<std::size_t> relist_all(runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  Errands errands;
  std::size_t asked = 0;
  for (const auto& pool : snapshot->directory.pools()) {
    for (const auto& backend : pool->health.usable_backends()) {
      if (backend->is_container || backend->wants_key) continue;
      net::spawn(relist(runtime, pool, backend, "", errands.token()));
      ++asked;
    }
  }
  co_await errands.wait(listing_patience);
  co_return asked;
}

Task<> spread_adapters(runtime::Runtime& runtime) {
  for (;;) {
    const auto snapshot = runtime.snapshot();
    Errands errands;
    for (const auto& pool : snapshot->directory.pools()) {
      auto adapters = pool->models.scarce_adapters();
      adapters.resize(std::min(adapters.size(), spread_adapters_max));
      for (const std::string& adapter : adapters) {
        for (const auto& backend : pool->models.resolvers_of(adapter)) {
          net::spawn(relist(runtime, pool, backend, adapter, errands.token()));
        }
      }
    }
    co_await errands.wait(resolving_patience);
    co_await net::sleep_for(snapshot->settings->probe_interval);
  }
}

}  // namespace

Task<> refresh_lists(runtime::Runtime& runtime) {
  net::spawn(spread_adapters(runtime));
  for (;;) {
    std::size_t asked = 0;
    if (const auto adapters = runtime.list_rounds().begin()) {
      asked = co_await relist_all(runtime);
      runtime.list_rounds().end();
      for (const std::string& adapter : *adapters) net::spawn(resolve(runtime, adapter));
    }
    const Duration pause = round_pause + (round_pause_per_replica * static_cast<int>(asked));
    co_await net::sleep_for(pause);
  }
}

}  // namespace warmroute::watch
