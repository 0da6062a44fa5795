#include "core/policy/fleet_view.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

constexpr double pace_noise = 1.2;
constexpr double tolerated_decode_slowness = 2;
constexpr double decode_jitter_seconds = 0.02;

// The mean of the values that are known, which are those above 0.
class Mean {
 public:
  void add(double value) {
    sum_ += value;
    count_ += value > 0 ? 1 : 0;
  }
  [[nodiscard]] double value() const { return count_ > 0 ? sum_ / count_ : 0; }

 private:
  double sum_ = 0;
  double count_ = 0;
};

}  // namespace

void FleetView::survey(const Situation& situation) {
  const Time now = situation.now;
  double best_credit = 0;
  double in_flight = 0;
  double requests = 0;
  double running_bytes = 0;
  Mean prefill;
  Mean decode;
  Mean output;
  standings.resize(situation.candidates.size());
  auto standing = standings.begin();
  for (const Candidate& candidate : situation.candidates) {
    const Load& load = candidate.replica->load;
    standing->credit_bytes = (static_cast<double>(candidate.reach.held_bytes) + candidate.reach.hoped_bytes) / 2;
    standing->foreign_requests = load.foreign_requests(now);
    standing->requests = load.in_flight() + standing->foreign_requests;
    standing->running_bytes = static_cast<double>(load.running_bytes());
    standing->queued_work = load.queued_work(now);
    standing->work_per_second = load.prefill_pace().per_second(now);
    standing->tokens_per_second = load.decode_pace().per_second(now);

    best_credit = std::max(best_credit, standing->credit_bytes);
    in_flight += load.in_flight();
    requests += standing->requests;
    running_bytes += standing->running_bytes;
    prefill.add(standing->work_per_second);
    decode.add(standing->tokens_per_second);
    output.add(load.decode_pace().mean_work());
    ++standing;
  }
  best_credit_bytes = best_credit;
  mean_requests = requests / static_cast<double>(standings.size());
  requests_per_byte = in_flight / std::max(running_bytes, 1.0);
  work_per_second = prefill.value();
  tokens_per_second = decode.value();
  output_tokens = output.value();
}

double FleetView::slowness(const Standing& standing) const {
  const double rate = standing.work_per_second;
  const bool differs = rate * pace_noise < work_per_second || rate > work_per_second * pace_noise;
  return rate > 0 && differs ? work_per_second / rate : 1;
}

double FleetView::decode_lag(const Standing& standing) const {
  const double rate = standing.tokens_per_second;
  if (rate == 0 || rate * tolerated_decode_slowness >= tokens_per_second) return 0;
  const double seconds_per_token = (1 / rate) - (tolerated_decode_slowness / tokens_per_second) - decode_jitter_seconds;
  return std::max(0.0, seconds_per_token) * output_tokens * work_per_second;
}

double FleetView::slot_wait(const Standing& standing, std::uint32_t slots) const {
  if (slots == 0 || standing.requests < slots || tokens_per_second == 0) return 0;
  const double reply_seconds = output_tokens / tokens_per_second;
  return (standing.requests - slots + 1) * reply_seconds / slots * work_per_second;
}

}  // namespace warmroute::core
