#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "lab/sim/report.hpp"

namespace warmroute::sim {
namespace {

constexpr std::size_t intervals_max = 60;
constexpr std::array curve_shares{0.01, 0.05, 0.1, 0.2,  0.3,  0.4,  0.5,  0.6,  0.7,   0.75,
                                  0.8,  0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999};

template <class Of>
std::vector<Duration> sorted_times(std::span<const Record> records, Of time_of, std::uint32_t tokens_min = 0) {
  std::vector<Duration> times;
  for (const Record& record : records) {
    if (record.succeeded && record.output_tokens >= tokens_min) times.push_back(std::invoke(time_of, record));
  }
  std::ranges::sort(times);
  return times;
}

Duration quantile(const std::vector<Duration>& sorted, double share) {
  return sorted[static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1];
}

void add_latency(std::span<const Record> records, Measurement& measurement) {
  const auto ttfts = sorted_times(records, &Record::ttft);
  if (ttfts.empty()) return;
  for (const double share : curve_shares) measurement.ttft_curve.push_back({share, quantile(ttfts, share)});
  measurement.ttft_max = ttfts.back();
  const auto paces = sorted_times(records, per_token_of, 2);
  if (paces.empty()) return;
  measurement.per_token_mean = std::reduce(paces.begin(), paces.end()) / std::ssize(paces);
  measurement.per_token_p99 = quantile(paces, 0.99);
}

std::vector<Interval> timeline_of(std::span<const Record> records) {
  const Duration width = (records.back().sent / static_cast<Duration::rep>(intervals_max)) + 1ns;
  std::vector<Interval> timeline;
  while (!records.empty()) {
    const Duration start = records.front().sent / width * width;
    const auto end = std::ranges::find_if(records, [&](const Record& record) { return record.sent >= start + width; });
    const Summary summary = summarize({records.begin(), end});
    timeline.push_back({.start = start,
                        .requests = summary.requests,
                        .failures = summary.failures,
                        .hit_rate = summary.hit_rate,
                        .ttft_p50 = summary.ttft_p50,
                        .ttft_p99 = summary.ttft_p99});
    records = records.subspan(summary.requests);
  }
  return timeline;
}

}  // namespace

Measurement measure(std::span<const Record> records, std::size_t warm_up_requests, const Slo& slo,
                    std::uint32_t replicas) {
  if (records.size() <= warm_up_requests) return {};
  const auto judged = records.subspan(warm_up_requests);
  const auto count = static_cast<double>(judged.size());
  const auto met = std::ranges::count_if(judged, [&](const Record& record) { return slo.met_by(record); });
  const double seconds = to_seconds(judged.back().sent - judged.front().sent);
  Measurement measurement{.summary = summarize(judged),
                          .requests_per_second = seconds > 0 ? (count - 1) / seconds : 0,
                          .attainment = static_cast<double>(met) / count,
                          .timeline = timeline_of(records),
                          .warm_up = warm_up_requests > 0 ? judged.front().sent : Duration{}};
  measurement.served_per_second =
      measurement.requests_per_second * (1 - (static_cast<double>(measurement.summary.failures) / count));
  add_latency(judged, measurement);

  auto& counts = measurement.summary.requests_by_replica;
  if (!counts.empty()) {
    counts.resize(std::max<std::size_t>(counts.size(), replicas));
    measurement.load_spread = measurement.summary.busiest_share * static_cast<double>(counts.size());
  }
  return measurement;
}

}  // namespace warmroute::sim
