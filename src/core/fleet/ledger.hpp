#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/engine_report.hpp"

namespace warmroute::core {

// Sets an engine's token counters against what we sent it, over stretches long enough that timing does not matter.
class Ledger {
 public:
  struct Balance {
    double sent_bytes = 0;
    double expected_hit_rate = 0;
    double prompt_tokens = 0;
    double hit_rate = 0;
    bool replies_had_counts = false;  // then they have told us more than this can
  };

  void note_sent(std::uint32_t prompt_bytes, std::uint32_t held_bytes) {
    ++open_.requests;
    open_.sent_bytes += prompt_bytes;
    open_.held_bytes += held_bytes;
  }
  void take_back(std::uint32_t prompt_bytes, std::uint32_t held_bytes) {
    open_.requests -= std::min<std::uint64_t>(open_.requests, 1);
    open_.sent_bytes = std::max(0.0, open_.sent_bytes - prompt_bytes);
    open_.held_bytes = std::max(0.0, open_.held_bytes - held_bytes);
  }
  void note_counted_reply() { ++open_.counted_replies; }

  // Closes a stretch, if it is long enough.
  std::optional<Balance> read(const EngineReport& report);

 private:
  struct Stretch {
    std::uint64_t requests = 0;
    std::uint64_t counted_replies = 0;
    double sent_bytes = 0;
    double held_bytes = 0;
    std::optional<std::uint64_t> prompt_tokens_before;
    std::uint64_t cached_tokens_before = 0;
  };

  Stretch open_;
};

}  // namespace warmroute::core
