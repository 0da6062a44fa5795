#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "lab/sim/engine_settings.hpp"

namespace warmroute::emulator {

struct Settings {
  std::vector<std::string> models{"emulated"};  // at least one; the first serves requests that name none
  sim::EngineSettings engine;
  std::uint64_t cpu_cache_tokens = 0;
  bool reports_cached_tokens = true;  // in replies, as vLLM does only with --enable-prompt-tokens-details
  // The first replica's addresses. Replay needs events.
  std::optional<HostPort> kv_events{};
  std::optional<HostPort> kv_replay{};
};

}  // namespace warmroute::emulator
