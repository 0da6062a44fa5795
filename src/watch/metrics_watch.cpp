#include <algorithm>

#include "engines/kind.hpp"
#include "net/loop.hpp"
#include "watch/kv_reset_probe.hpp"
#include "watch/prober.hpp"
#include "watch/replica_watch.hpp"
#include "watch/sleep_probe.hpp"

namespace warmroute::watch {
namespace {

// An engine that has told us nothing is asked seldom, to keep its log clean.
constexpr Duration silent_engine_interval = 20s;
constexpr Duration identity_wait_max = 500ms;
constexpr Duration identity_poll = 5ms;

// The replica took the connection, so its probes may well pass.
bool concerns_metrics_alone(net::Fault fault) {
  return fault == net::Fault::closed || fault == net::Fault::body_too_large;
}

class MetricsWatch {
 public:
  MetricsWatch(pool::Pool& pool, const pool::Backend& backend) : pool_(pool), backend_(backend), prober_(backend) {}

  [[nodiscard]] bool is_due() const { return Clock::now() >= rests_until_ || backend_.build() != build_; }

  Task<> look() {
    const auto identity = backend_.engine.get();
    build_ = identity ? identity->build : engines::Build();
    const auto metrics = co_await prober_.get("/metrics");
    engines::Scrape scrape;
    if (is_ok(metrics)) scrape = engines::read_metrics(metrics->body, backend_.rank);
    const engines::Kind& kind = build_.kind == &engines::unknown ? *scrape.kind : *build_.kind;
    EngineReport& report = scrape.report;
    if (metrics && !report.cache_tokens) co_await ask_about_cache(kind, report);
    ever_reported_ =
        ever_reported_ || report != EngineReport{} || backend_.role != Role::both || !kind.sleep_questions.empty();

    // A replica that is down or loading has a warning of its own.
    const bool down = metrics ? metrics->status == 503 : metrics.error() != net::Fault::timed_out;
    const bool explained = down && (metrics || !concerns_metrics_alone(metrics.error()));
    const std::string trouble = explained ? std::string() : trouble_with(metrics, report, kind);
    if (identity) add_settings(identity->settings, report);
    if (!down) pool_.health.observe(backend_, report);
    if (!down) pool_.roles.observe(backend_, report);
    std::string why_asleep;
    if (!down) why_asleep = co_await sleep_probe_.look(prober_, report, kind);
    pool_.health.observe_sleep(backend_, why_asleep);
    if (why_asleep.empty() && !backend_.kv_events.empty()) co_await reset_probe_.look(prober_, report, kind.events);
    pool_.warnings.set(backend_, "no_engine_metrics", trouble);
    once_had_load_ = once_had_load_ || report.running.has_value();
    rests_until_ = down || ever_reported_ ? Time() : Clock::now() + silent_engine_interval;
  }

 private:
  // One of unknown kind is asked in every kind's way.
  Task<> ask_about_cache(const engines::Kind& kind, EngineReport& report) {
    for (const engines::Kind* each : engines::kinds()) {
      const auto& question = each->cache_question;
      if (question.path.empty() || (each != &kind && &kind != &engines::unknown)) continue;
      const auto answer = co_await prober_.get(question.path);
      if (is_ok(answer)) add_settings(question.read(answer->body), report);
    }
  }

  static void add_settings(const EngineReport& settings, EngineReport& report) {
    if (!report.cache_tokens) report.cache_tokens = settings.cache_tokens;
    if (!report.page_tokens) report.page_tokens = settings.page_tokens;
    if (!report.slots) report.slots = settings.slots;
    if (!report.prefix_caching) report.prefix_caching = settings.prefix_caching;
    if (!report.role) report.role = settings.role;
  }

  [[nodiscard]] std::string trouble_with(const Prober::Answer& metrics, const EngineReport& report,
                                         const engines::Kind& kind) const {
    const bool lost_load = once_had_load_ && !report.running;
    if (lost_load && !is_ok(metrics)) {
      return "GET /metrics failed: " + describe(metrics) + ", so its hits and others' running requests are unseen";
    }
    if (report.cache_tokens) {
      return lost_load ? "GET /metrics no longer counts running requests under a name that we know, so traffic that "
                         "passes this gateway by is unseen"
                       : "";
    }
    const bool is_known = &kind != &engines::unknown;
    if (is_known && kind.metrics_advice.empty()) return "";  // no flag would help
    const std::string cause = is_ok(metrics) ? "has no cache size that we know" : "failed: " + describe(metrics);
    return "GET /metrics " + cause + ", so the cache is known from replies alone" +
           (is_known ? "; " + std::string(kind.metrics_advice) : "");
  }

  pool::Pool& pool_;
  const pool::Backend& backend_;
  Prober prober_;
  SleepProbe sleep_probe_;
  KvResetProbe reset_probe_;
  engines::Build build_;  // at the last look
  Time rests_until_;
  bool once_had_load_ = false;
  bool ever_reported_ = false;
};

}  // namespace

Task<> watch_metrics(const runtime::Runtime& runtime, std::shared_ptr<pool::Pool> pool,
                     std::shared_ptr<const pool::Backend> backend, FirstLook first_look) {
  // Its kind is about to be known, and says what to ask and what to warn of.
  for (const Time end = Clock::now() + identity_wait_max; !backend->engine.get() && Clock::now() < end;) {
    co_await net::sleep_for(identity_poll);
  }
  MetricsWatch watch(*pool, *backend);
  while (pool->members.has(*backend)) {
    if (watch.is_due()) co_await watch.look();
    first_look.reset();
    const Duration interval = runtime.snapshot()->settings->probe_interval;
    co_await net::sleep_for(interval);
  }
}

}  // namespace warmroute::watch
