#pragma once

#include "lab/sim/record.hpp"

namespace warmroute::sim {

// After the first token.
inline Duration per_token_of(const Record& record) {
  return record.output_tokens > 1 ? (record.finished - record.first_token) / (record.output_tokens - 1) : Duration{};
}

struct Slo {
  // A run meets the SLO if this share of its requests do.
  static constexpr double attainment_min = 0.9;

  Duration ttft = 2s;
  Duration per_token = 50ms;

  [[nodiscard]] bool met_by(const Record& record) const {
    return record.succeeded && record.ttft() <= ttft && per_token_of(record) <= per_token;
  }
};

}  // namespace warmroute::sim
