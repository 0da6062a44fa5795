#pragma once

#include <cstdint>

#include "base/engine_report.hpp"
#include "lab/sim/engine.hpp"
#include "lab/sim/peers.hpp"
#include "lab/sim/sickness.hpp"

namespace warmroute::sim {

// One simulated replica: its engine, and the state of the process around it.
struct Site {
  enum class State : std::uint8_t { up, down, hung, asleep, sick };

  Engine engine;
  Time started;
  State state = State::up;
  Sickness sickness{};
  Backlog backlog;

  [[nodiscard]] bool parks_requests() const { return state == State::hung || state == State::asleep; }

  // What vLLM's /metrics would say.
  [[nodiscard]] EngineReport report() const {
    return {.cache_tokens = engine.settings().cache_tokens,
            .page_tokens = engine.settings().page_tokens,
            .prefix_caching = true,
            .running = static_cast<std::uint32_t>(engine.running()),
            .waiting = static_cast<std::uint32_t>(engine.waiting()),
            .kv_usage = engine.cache().held_share(),
            .prompt_tokens_total = engine.totals().prompt_tokens,
            .cached_tokens_total = engine.totals().cached_tokens,
            .started_at = to_seconds(started.time_since_epoch())};
  }
};

}  // namespace warmroute::sim
