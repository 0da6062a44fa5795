#pragma once

#include <optional>

#include "base/time.hpp"

namespace warmroute::core {

// A plain reply shows only its whole duration. Over many replies that splits, by least squares, into a part that grows
// with the prefill, one that grows with the output, and a constant.
class DurationFit {
 public:
  void add(double work, double output_tokens, Duration duration);
  // Nothing until the prefill's part stands clear of the noise.
  [[nodiscard]] std::optional<double> seconds_per_work() const;

 private:
  struct Triple {
    double work = 0;
    double output = 0;
    double seconds = 0;
  };

  double count_ = 0;
  Triple mean_;
  // Sums of products of the distances from the means.
  Triple by_work_;
  Triple by_output_;
  double seconds_squared_ = 0;
};

}  // namespace warmroute::core
