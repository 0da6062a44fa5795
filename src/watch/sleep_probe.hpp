#pragma once

#include <array>
#include <string>

#include "base/engine_report.hpp"
#include "watch/prober.hpp"

namespace warmroute::watch {

// Finds out whether a vLLM sleeps or is paused. It then passes /health, and parks what it is sent.
class SleepProbe {
 public:
  // Why it gets no requests, or nothing if it is awake.
  net::Task<std::string> look(Prober& prober, const EngineReport& report, bool is_vllm);

 private:
  // Most engines lack these routes, and are asked again only when they may have restarted.
  std::array<bool, 2> lacks_route_{};
  std::uint64_t lost_connections_ = 0;
};

}  // namespace warmroute::watch
