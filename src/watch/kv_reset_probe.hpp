#pragma once

#include <tuple>
#include <utility>

#include "base/engine_report.hpp"
#include "engines/kind.hpp"
#include "watch/prober.hpp"

namespace warmroute::watch {

// Has an idle engine take one step after each reset of its cache, if only that brings the event out.
class KvResetProbe {
 public:
  Task<> look(Prober& prober, const EngineReport& report, const engines::EventHabits& habits) {
    if (habits.step_path.empty() || !report.running) co_return;
    const std::uint64_t resets = report.resets_total.value_or(0);
    const bool is_new = std::exchange(resets_, resets) != resets && resets > 0;
    if (is_new && report.running == 0) std::ignore = co_await prober.post(habits.step_path, habits.step_body);
  }

 private:
  std::uint64_t resets_ = 0;
};

}  // namespace warmroute::watch
