#include <algorithm>

#include "net/loop.hpp"
#include "watch/prober.hpp"
#include "watch/replica_watch.hpp"
#include "watch/sleep_probe.hpp"
#include "wire/engine_report.hpp"

namespace warmroute::watch {
namespace {

// An engine that has told us nothing is asked seldom, to keep its log clean.
constexpr Duration silent_engine_interval = 20s;

std::string trouble_with(const Prober::Answer& metrics, const EngineReport& report, bool once_had_load) {
  const bool lost_load = once_had_load && !report.running;
  if (lost_load && !is_ok(metrics)) {
    return "GET /metrics failed: " + describe(metrics) +
           ", so the cache's size and others' running requests are unseen";
  }
  if (report.cache_tokens) {
    return lost_load ? "GET /metrics no longer counts running requests under a name that we know, so traffic that "
                       "passes this gateway by is unseen"
                     : "";
  }
  const std::string cause = is_ok(metrics) ? "has no cache size that we know" : "failed: " + describe(metrics);
  return "GET /metrics " + cause + ", so the cache's size is learned from replies alone; SGLang needs --enable-metrics";
}

// The replica took the connection, so its probes may well pass.
bool concerns_metrics_alone(net::Fault fault) {
  return fault == net::Fault::closed || fault == net::Fault::body_too_large;
}

}  // namespace

net::Task<> watch_metrics(const runtime::Runtime& runtime, std::shared_ptr<runtime::Pool> pool,
                          std::shared_ptr<const runtime::Backend> backend, FirstLook first_look) {
  Prober prober(*backend);
  SleepProbe sleep_probe;
  bool once_had_load = false;
  for (bool ever_reported = false; pool->has(*backend);) {
    const auto metrics = co_await prober.get("/metrics");
    EngineReport report = is_ok(metrics) ? wire::read_engine_metrics(metrics->body, backend->rank) : EngineReport{};
    if (metrics && !report.cache_tokens) {
      const auto props = co_await prober.get("/props");
      const auto llama = is_ok(props) ? wire::read_llama_props(props->body) : EngineReport{};
      report.slots = llama.slots;
      report.cache_tokens = llama.cache_tokens;
    }
    // A replica that is down or loading has a warning of its own.
    const bool down = metrics ? metrics->status == 503 : metrics.error() != net::Fault::timed_out;
    if (!down) pool->observe(*backend, report);
    std::string why_asleep;
    if (!down) why_asleep = co_await sleep_probe.look(prober, report, static_cast<bool>(backend->is_vllm));
    pool->observe_sleep(*backend, why_asleep);
    const bool explained = down && (metrics || !concerns_metrics_alone(metrics.error()));
    pool->set_warning(*backend, "no_engine_metrics", explained ? "" : trouble_with(metrics, report, once_had_load));
    once_had_load = once_had_load || report.running.has_value();
    first_look.reset();
    ever_reported = ever_reported || report != EngineReport{} || backend->is_vllm;
    const Duration interval = runtime.snapshot()->settings->probe_interval;
    const Duration pause = down || ever_reported ? interval : std::max(interval, silent_engine_interval);
    co_await net::sleep_for(pause);
  }
}

}  // namespace warmroute::watch
