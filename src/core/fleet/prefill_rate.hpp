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
  // The engine's counters at one report, and the hits that we had expected by then.
  struct Reading {
    double computed_tokens = 0;
    double cached_tokens = 0;
    double expected_cached_bytes = 0;
  };

  struct Sample {
    enum class Span : std::uint8_t { prefill, to_first_token, whole_reply };

    double work = 0;
    bool work_is_guessed = false;  // the reply did not say what was cached
    Span span = Span::to_first_token;
    Duration time{};
    double output_tokens = 0;       // within that time
    double other_work = 0;          // likewise
    std::optional<Reading> before;  // from sent()
  };

  std::optional<Reading> sent(double expected_cached_bytes) {
    expected_cached_bytes_ += expected_cached_bytes;
    return last_reading_;
  }
  void add(const Sample& sample, Time now);
  // Keeps the guessed samples if the counters bear them out. After our restart, a prompt that looks new is not.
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

  // The guessed samples since the last report.
  struct Trial {
    [[nodiscard]] bool is_borne_out(const Reading& after, double bytes_per_token) const;

    Evidence evidence;  // with the trusted samples too
    Reading before;     // the first of them was sent
    double work = 0;
    double direct_work = 0;
  };

  Evidence trusted_;
  std::optional<Trial> trial_;
  std::optional<Reading> last_reading_;
  double expected_cached_bytes_ = 0;
};

}  // namespace warmroute::core
