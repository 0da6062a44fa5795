#pragma once

#include <cstdint>
#include <optional>

#include "base/engine_report.hpp"
#include "base/time.hpp"
#include "core/fleet/duration_fit.hpp"
#include "core/fleet/pace.hpp"

namespace warmroute::core {

// A replica's prefill rate, for figures that people read. Routing needs some pace at once, and only to compare
// replicas. This one is unknown until the evidence allows no other reading.
class PrefillRate {
 public:
  struct Sample {
    enum class Span : std::uint8_t { prefill, to_first_token, whole_reply };

    double work = 0;
    bool work_is_guessed = false;  // the reply did not say what was cached
    Span span = Span::to_first_token;
    Duration time{};
    double output_tokens = 0;  // within that time
  };

  void add(const Sample& sample, Time now);
  // Keeps the guessed samples if the engine has computed that much. After our restart, a prompt that looks new is not.
  void read_report(const EngineReport& report, double bytes_per_token);

  [[nodiscard]] std::optional<double> bytes_per_second() const {
    const auto direct = trusted_.direct.last_per_second();
    return direct ? direct : trusted_.fitted_per_second;
  }

 private:
  struct Evidence {
    void add(const Sample& sample, Time now);

    Pace direct;  // of prefills that were timed alone, or so long that the rest hardly counts
    DurationFit fit;
    std::optional<double> fitted_per_second;
    std::uint64_t fitted_samples = 0;
  };

  Evidence trusted_;
  std::optional<Evidence> on_trial_;  // the same, with the guessed samples since the last report
  double guessed_work_ = 0;
  std::optional<double> computed_tokens_;  // by the engine's counters
  double unclaimed_bytes_ = 0;             // of those. A prompt is counted long before its reply ends
};

}  // namespace warmroute::core
