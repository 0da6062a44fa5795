#include "base/json.hpp"
#include "lab/sim/report.hpp"

namespace warmroute::sim {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

void add_series(const Measurement& run, Json& json) {
  Json& curve = json["ttft_curve"] = Json::array();
  for (const Quantile& point : run.ttft_curve)
    curve.push_back({{"share", point.share}, {"ttft_seconds", to_seconds(point.ttft)}});
  Json& timeline = json["timeline"] = Json::array();
  for (const Interval& interval : run.timeline) {
    timeline.push_back({{"start_seconds", to_seconds(interval.start)},
                        {"requests", interval.requests},
                        {"failures", interval.failures},
                        {"hit_rate", or_null(interval.hit_rate)},
                        {"ttft_p50_seconds", to_seconds(interval.ttft_p50)},
                        {"ttft_p99_seconds", to_seconds(interval.ttft_p99)}});
  }
}

Json describe(const Goodput& goodput) {
  Json trials = Json::array();
  for (const Trial& trial : goodput.trials)
    trials.push_back({{"requests_per_second", trial.requests_per_second}, {"attainment", trial.attainment}});
  return {{"requests_per_second", goodput.requests_per_second},
          {"offered_per_second", goodput.offered_per_second},
          {"unbounded", goodput.unbounded},
          {"trials", trials}};
}

Json describe(const PolicyResult& result) {
  const Measurement& run = result.measurement;
  const Summary& summary = run.summary;
  const auto latency = [&](Duration time) {
    return summary.failures < summary.requests ? Json(to_seconds(time)) : Json();
  };
  Json json{{"policy", result.policy},
            {"reimplementation", result.reimplementation},
            {"requests", summary.requests},
            {"failures", summary.failures},
            {"requests_per_second", run.requests_per_second},
            {"served_per_second", run.served_per_second},
            {"attainment", run.attainment},
            {"hit_rate", or_null(summary.hit_rate)},
            {"warming_requests", summary.warming_requests},
            {"warming_tokens", summary.warming_tokens},
            {"ttft_mean_seconds", latency(summary.ttft_mean)},
            {"ttft_p50_seconds", latency(summary.ttft_p50)},
            {"ttft_p99_seconds", latency(summary.ttft_p99)},
            {"ttft_max_seconds", latency(run.ttft_max)},
            {"per_token_mean_seconds", run.per_token_mean ? latency(*run.per_token_mean) : Json()},
            {"per_token_p99_seconds", run.per_token_p99 ? latency(*run.per_token_p99) : Json()},
            {"load_spread", or_null(run.load_spread)},
            {"split_share", summary.split_share},
            {"moved_share", summary.moved_share},
            {"requests_by_replica", summary.requests_by_replica},
            {"warm_up_seconds", to_seconds(run.warm_up)}};
  if (result.goodput) json["goodput"] = describe(*result.goodput);
  if (const auto& sizing = result.sizing) {
    json["sizing"] = {{"fewest_replicas", or_null(sizing->fewest_replicas)}, {"replicas_max", sizing->replicas_max}};
  }
  add_series(run, json);
  return json;
}

}  // namespace

std::string json_of(const Report& report) {
  Json json{{"source", report.source},
            {"workload", report.workload},
            {"replicas", report.replicas},
            {"slow_replicas", report.slow_replicas},
            {"prefill_replicas", report.prefill_replicas},
            {"requests_per_second", report.requests_per_second},
            {"crowd", report.crowd > 0 ? Json(report.crowd) : Json()},
            {"ceiling_hit_rate", report.ceiling_hit_rate},
            {"pooled_hit_rate", or_null(report.pooled_hit_rate)},
            {"slo_ttft_seconds", to_seconds(report.slo.ttft)},
            {"slo_per_token_seconds", to_seconds(report.slo.per_token)},
            {"seed", report.seed},
            {"policies", Json::array()}};
  for (const PolicyResult& result : report.policies) json["policies"].push_back(describe(result));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace warmroute::sim
