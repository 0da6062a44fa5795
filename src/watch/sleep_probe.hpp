#pragma once

#include <set>
#include <string>

#include "engines/kind.hpp"
#include "watch/prober.hpp"

namespace warmroute::watch {

// Finds out whether an engine sleeps or is paused. It then passes its probes, and parks what it is sent.
class SleepProbe {
 public:
  // Why it gets no requests, or nothing if it is awake.
  Task<std::string> look(Prober& prober, const EngineReport& report, const engines::Kind& kind);

 private:
  // Most engines lack these routes, and are asked again only when they may have restarted.
  std::set<std::string_view> missing_paths_;
  std::uint64_t lost_connections_ = 0;
};

}  // namespace warmroute::watch
