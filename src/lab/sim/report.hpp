#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lab/sim/record.hpp"
#include "lab/sim/slo.hpp"

namespace warmroute::sim {

struct Quantile {
  double share = 0;  // of the requests that succeeded, those no slower than `ttft`
  Duration ttft{};
};

// The requests sent in one stretch of a run.
struct Interval {
  Duration start{};
  std::size_t requests = 0;
  std::size_t failures = 0;
  std::optional<double> hit_rate;
  Duration ttft_p50{};
  Duration ttft_p99{};
};

// One run at one load. Only the timeline includes the warm-up.
struct Measurement {
  Summary summary;
  double requests_per_second = 0;  // as sent
  double attainment = 0;           // the share of requests that succeeded inside the SLO
  double served_per_second = 0;
  Duration ttft_max{};
  // Of replies with more than one token.
  std::optional<Duration> per_token_mean;
  std::optional<Duration> per_token_p99;
  std::optional<double> load_spread;  // the busiest replica's requests over the mean
  std::vector<Quantile> ttft_curve;
  std::vector<Interval> timeline;  // without stretches in which nothing was sent
  Duration warm_up{};
};

struct Trial {
  double requests_per_second = 0;
  double attainment = 0;  // of a run that was stopped as hopeless, up to then
};

struct Goodput {
  double requests_per_second = 0;  // 0 if even the lowest rate tried missed the SLO
  double offered_per_second = 0;   // the rate to ask for; a closed loop sends somewhat more or less than that
  std::vector<Trial> trials;       // by rate
  bool unbounded = false;          // even the highest rate tried met it
};

struct Sizing {
  std::optional<std::uint32_t> fewest_replicas;  // none if `replicas_max` are too few
  std::uint32_t replicas_max = 0;
};

struct PolicyResult {
  std::string policy;
  bool reimplementation = false;  // our reading of another router's formula, not that router
  Measurement measurement;
  std::optional<Goodput> goodput;
  std::optional<Sizing> sizing;
};

struct Report {
  std::string source;          // what produced the figures: "simulator", or the URL that was sent to
  std::string workload;        // a built-in name or a trace's path
  std::uint32_t replicas = 0;  // 0 where unknown
  std::uint32_t slow_replicas = 0;
  std::uint32_t prefill_replicas = 0;
  double requests_per_second = 0;  // as asked for
  std::uint32_t crowd = 0;         // in its place
  double ceiling_hit_rate = 0;
  std::optional<double> pooled_hit_rate;  // of one LRU as large as the fleet's caches together
  Slo slo;
  std::uint64_t seed = 1;
  std::vector<PolicyResult> policies;
};

// `records` are in the order of sending, and the first `warm_up_requests` are not judged. `replicas` may be 0.
Measurement measure(std::span<const Record> records, std::size_t warm_up_requests, const Slo& slo,
                    std::uint32_t replicas);

std::string table_of(const Report& report);
std::string json_of(const Report& report);

}  // namespace warmroute::sim
