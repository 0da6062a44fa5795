#pragma once

#include <cstdint>
#include <optional>

#include "base/engine_report.hpp"

namespace warmroute::core {

// Sets an engine's token counters against what we sent it, over stretches long enough that timing does not matter.
class Ledger {
 public:
  // Of one prompt or of many, in bytes. Each is a part of the one before.
  struct Expectation {
    double sent = 0;
    double held = 0;
    double due = 0;   // in whole pages, and asked for in a way that uses the cache
    double deep = 0;  // far enough down that it may have been evicted

    void add(const Expectation& other, double times);
  };

  struct Balance {
    Expectation expected;
    double prompt_tokens = 0;
    double hit_rate = 0;
    bool replies_had_counts = false;  // then they have told us more than this can
    bool others_sent = false;
  };

  void note_sent(const Expectation& expected) {
    ++open_.requests;
    open_.expected.add(expected, 1);
  }
  void take_back(const Expectation& expected) {
    if (open_.requests > 0) --open_.requests;
    open_.expected.add(expected, -1);
  }
  void note_counted_reply() { ++open_.counted_replies; }

  // Closes a stretch, if it is long enough.
  std::optional<Balance> read(const EngineReport& report);

 private:
  struct Stretch {
    std::uint64_t requests = 0;
    std::uint64_t counted_replies = 0;
    Expectation expected{};
    std::optional<std::uint64_t> prompt_tokens_before;
    std::uint64_t cached_tokens_before = 0;
    std::optional<std::uint64_t> requests_before;  // and those that it had and may not have counted
  };

  Stretch open_;
};

}  // namespace warmroute::core
