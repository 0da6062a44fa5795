#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "net/loop.hpp"
#include "runtime/isolation.hpp"
#include "telemetry/log.hpp"
#include "watch/engine_probe.hpp"
#include "watch/health_probe.hpp"
#include "watch/replica_watch.hpp"
#include "watch/template_probe.hpp"

namespace warmroute::watch {
namespace {

using core::Probe;

constexpr const char* left_out_advice =
    "it lists no models and others in its pool do, so it gets no requests; give it a pool of its own";

Probe judge(const Prober::Answer& health, const Prober::Answer& listing) {
  if (!health) return health.error() == net::Fault::refused ? Probe::unreachable : Probe::failed;
  // A server that wants a key is alive, and clients may bring their own.
  if (health->status < 300 || is_denied(health)) return Probe::passed;
  return lacks_route(health) && (is_ok(listing) || is_denied(listing)) ? Probe::passed : Probe::failed;
}

class HealthWatch {
 public:
  HealthWatch(runtime::Runtime& runtime, pool::Pool& pool, const pool::Backend& backend)
      : runtime_(runtime), pool_(pool), backend_(backend), prober_(backend), templates_(backend, [this] {
          set_models();
          return runtime_.publish_models();
        }) {}

  Task<> look() {
    const std::uint64_t lost_before = prober_.lost_connections();
    // Models first, so that a replica is never usable before we know what for.
    const auto listing = co_await prober_.get("/v1/models");
    const auto witness = listing ? prober_.witness() : nullptr;
    const std::string listing_trouble = co_await read_listing(listing);
    if (!backend_.engine.get()) backend_.engine.set(std::make_shared<const engines::Identity>());
    if (is_ok(listing) || is_denied(listing)) co_await note_guard(is_denied(listing));
    const auto health = co_await ask_for_health(listing);
    if (!health && health.error() == net::Fault::no_descriptors) co_return;

    const Probe probe = judge(health, listing);
    const bool up = probe == Probe::passed;
    const bool lost = prober_.lost_connections() != lost_before;
    // A list is its process's. The next one at this address may have another model and keep it to itself.
    list_is_stale_ = probe == Probe::unreachable || (list_is_stale_ && !listing_trouble.empty());
    if (up && list_is_stale_ && !std::exchange(models_, {}).empty()) {
      runtime_.set_models(pool_, backend_, {});
      co_await runtime_.publish_models();
    }
    backend_.witness.set(up && (listing_trouble.empty() || models_.empty()) ? witness : nullptr);
    if (probe == Probe::unreachable) backend_.guard_is_known.set(false);
    if (up && (backend_.is_container || (listing && listing->status < 500))) backend_.guard_is_known.set(true);
    age_private_list(up, lost);
    pool_.health.observe(backend_, probe);
    note_signs_of_an_end(up, lost, health);
    renew_warnings(up, health, listing, listing_trouble);
    if (up && !was_up_) announce();
    if (up && (lost || !was_up_)) templates_.suspect_restart(/*surely=*/!was_up_);
    if (up) templates_.look(*engine_.identity().build.kind, models_, loaded_);
    was_up_ = up;
  }

 private:
  Task<Prober::Answer> ask_for_health(const Prober::Answer& listing) {
    const engines::Kind* kind = engine_.identity().build.kind;
    if (kind == &engines::unknown && is_denied(listing)) kind = &engines::locked;
    auto health = co_await health_.ask(prober_, *kind, pool_.health.is_stalled(backend_));
    if (lacks_route(health) && !is_ok(listing) && !is_denied(listing)) {
      health = co_await prober_.get("/ping");
      if (is_ok(health)) backend_.is_container.set(true);
    } else if (is_ok(listing) || is_ok(health)) {
      backend_.is_container.set(false);
    }
    co_return health;
  }

  // All that a restart between two probes may show is a closed connection. Some servers close one every time.
  void note_signs_of_an_end(bool up, bool lost_connection, const Prober::Answer& health) {
    const bool may_have_restarted = !std::exchange(lost_last_time_, lost_connection) && lost_connection;
    if (may_have_restarted) pool_.warming.suspect_restart(backend_.id);
    const bool merely_slow = !health && health.error() == net::Fault::timed_out;
    if (may_have_restarted || (!up && !merely_slow)) runtime_.crash_suspects().note_death(backend_, Clock::now());
  }

  void renew_warnings(bool up, const Prober::Answer& health, const Prober::Answer& listing,
                      const std::string& listing_trouble) {
    const bool container = static_cast<bool>(backend_.is_container);
    const bool denied = is_denied(listing) || is_denied(health);
    pool_.warnings.set(backend_, "probe_failed", up ? "" : probe_advice(container ? "/ping" : health_.path(), health));
    pool_.warnings.set(backend_, "key_refused", denied ? key_advice(is_denied(listing) ? listing : health) : "");
    pool_.warnings.set(backend_, "no_model_list", up && !denied && !container ? listing_trouble : "");
    const bool left_out = up && models_.empty() && pool_.models.are_listed();
    pool_.warnings.set(backend_, "models_unknown", left_out ? left_out_advice : "");
    if (up) pool_.warnings.set(backend_, "no_tenant_isolation", isolation_advice());
  }

  // SGLang refuses any path without its key, and vLLM only some.
  Task<> note_guard(bool wants_key) {
    backend_.wants_key.set(wants_key);
    bool has_gaps = wants_key && backend_.api_key.empty();
    if (has_gaps) {
      const auto outside_v1 = co_await prober_.get("/props");
      has_gaps = !is_denied(outside_v1);
    }
    backend_.guards_only_some_paths.set(has_gaps);
    if (wants_key && backend_.api_key.empty()) pool_.has_hidden_lists.set(true);
    if (has_gaps) pool_.has_had_unguarded_paths.set(true);
  }

  void age_private_list(bool up, bool lost_connection) const {
    const auto known = backend_.private_list.get();
    if (!known || (up == was_up_ && !lost_connection)) return;
    auto aged = std::make_shared<pool::PrivateList>(*known);
    aged->good_until = Time();
    aged->is_down = !up;
    backend_.private_list.set(std::move(aged));
  }

  [[nodiscard]] std::string isolation_advice() const {
    const auto settings = runtime_.snapshot()->settings;
    const auto pool = std::ranges::find(settings->pools, pool_.name, &config::Pool::name);
    if (pool == settings->pools.end() || !runtime::separates_caches(*settings)) return {};
    return runtime::isolation_trouble(*settings, *pool, pool_.models.of(backend_));
  }

  // Returns what is wrong with the listing, if anything. The last good one stays in force.
  Task<std::string> read_listing(const Prober::Answer& listing) {
    if (!is_ok(listing)) co_return "GET /v1/models failed: " + describe(listing);
    auto models = wire::parse_model_list(listing->body);
    if (!models) co_return "GET /v1/models: " + models.error().message;
    if (list_is_stale_) engine_ = {};
    co_await engine_.identify(prober_, *models);
    backend_.engine.set(std::make_shared<const engines::Identity>(engine_.identity()));
    models_ = std::move(*models);
    engines::add_implied_names(*engine_.identity().build.kind, models_);
    set_models();
    co_await runtime_.publish_models();
    co_await read_loaded(listing);
    co_return "";
  }

  void set_models() {
    templates_.complete(models_);
    runtime_.set_models(pool_, backend_, models_);
  }

  Task<> read_loaded(const Prober::Answer& listing) {
    const auto& question = engine_.identity().build.kind->loaded_models;
    loaded_.reset();
    if (question.path.empty()) co_return pool_.models.observe_loaded(backend_, std::nullopt);
    auto answer = listing;
    if (question.path != "/v1/models") answer = co_await prober_.get(question.path);
    if (!is_ok(answer)) co_return;
    loaded_ = question.read(answer->body);
    pool_.models.observe_loaded(backend_, loaded_);
  }

  [[nodiscard]] std::string probe_advice(std::string_view path, const Prober::Answer& answer) const {
    const char* advice =
        answer ? "wait if it is still loading, or read the log of the engine" : "check that an engine listens";
    return fmt::format("GET {} failed: {}; {} at {}", path, describe(answer), advice, to_string(backend_.url));
  }

  [[nodiscard]] std::string key_advice(const Prober::Answer& answer) const {
    const char* advice = backend_.api_key.empty()
                             ? "the engine wants a key; give it in the pool's api_key_env or api_key_file"
                             : "the engine refuses the pool's key; check api_key_env or api_key_file";
    return fmt::format("probes get {}: {}", describe(answer), advice);
  }

  void announce() const {
    std::string serving = models_.empty() ? "" : ", serving " + models_.front().id;
    if (models_.size() > 1) serving += fmt::format(" and {} more", models_.size() - 1);
    telemetry::log(telemetry::Level::info, "{} ({}) is up{}", backend_.name, to_string(backend_.url), serving);
  }

  runtime::Runtime& runtime_;
  pool::Pool& pool_;
  const pool::Backend& backend_;
  Prober prober_;
  EngineProbe engine_;
  HealthProbe health_;
  TemplateProbe templates_;
  std::vector<wire::ModelEntry> models_;
  std::optional<std::vector<std::string>> loaded_;
  bool list_is_stale_ = false;
  bool was_up_ = false;
  bool lost_last_time_ = false;
};

}  // namespace

Task<> watch_health(runtime::Runtime& runtime, std::shared_ptr<pool::Pool> pool,
                    std::shared_ptr<const pool::Backend> backend, FirstLook first_look) {
  HealthWatch watch(runtime, *pool, *backend);
  while (pool->members.has(*backend)) {
    const Time next = Clock::now() + runtime.snapshot()->settings->probe_interval;
    co_await watch.look();
    first_look.reset();
    co_await net::sleep_until(next);
  }
}

}  // namespace warmroute::watch
