#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "lab/sim/slo.hpp"

namespace warmroute::sim {

// Follows a run's requests against the SLO, to tell as early as possible that it has been missed.
class Referee {
 public:
  Referee(const Slo& slo, std::size_t warm_up_requests, std::size_t requests)
      : slo_(slo), first_(warm_up_requests), end_(requests), next_(warm_up_requests) {}

  // Counts the requests whose first token is overdue by `now`.
  void advance(std::span<const Record> records, Duration now) {
    for (; next_ < std::min(end_, records.size()) && now - records[next_].sent > slo_.ttft; ++next_) {
      const Record& record = records[next_];
      const bool ended = record.finished > Duration{} || record.succeeded;
      if (ended ? !slo_.met_by(record) : !started_in_time(record)) ++misses_;
    }
  }

  void note_end(std::size_t request, const Record& record) {
    if (request >= first_ && request < next_ && started_in_time(record) && !slo_.met_by(record)) ++misses_;
  }

  [[nodiscard]] bool hopeless() const {
    return static_cast<double>(end_ - first_ - misses_) / static_cast<double>(end_ - first_) < Slo::attainment_min;
  }

  // So far, taking the requests that may yet meet the SLO to do so.
  [[nodiscard]] double attainment() const {
    return next_ > first_ ? 1 - (static_cast<double>(misses_) / static_cast<double>(next_ - first_)) : 1;
  }

 private:
  [[nodiscard]] bool started_in_time(const Record& record) const {
    return record.cached_tokens && record.ttft() <= slo_.ttft;
  }

  Slo slo_;
  std::size_t first_;
  std::size_t end_;
  std::size_t next_;  // the first request whose first token is not yet due
  std::size_t misses_ = 0;
};

}  // namespace warmroute::sim
