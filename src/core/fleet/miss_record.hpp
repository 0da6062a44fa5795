#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "core/index/match.hpp"

namespace warmroute::core {

// Which of a replica's misses may be evictions. An LRU loses the deepest first, so a miss far above something that is
// still there has another cause, and so may all misses of its kind. Depths are in bytes.
class MissRecord {
 public:
  void note_hit(Parting parting, double depth) {
    age();
    std::uint8_t& suspicion = suspicion_of(parting);
    suspicion = suspicion == unproven ? 0 : std::max<std::uint8_t>(suspicion, 1) - 1;
    recent_depth_ = std::max(recent_depth_, depth);
    if (!last_miss_ || !is_far_above(last_miss_->depth, depth)) return;
    suspect(last_miss_->parting);
    last_miss_.reset();
  }

  struct Verdict {
    bool telling = false;       // this kind of prompt is found whenever the engine has it
    bool out_of_order = false;  // so it was no eviction, though it may have been a restart
  };

  // `room` is what the cache is known to hold, or 0.
  Verdict note_miss(Parting parting, double depth, double room) {
    age();
    std::uint8_t& suspicion = suspicion_of(parting);
    const Verdict verdict{.telling = suspicion == 0,
                          .out_of_order = is_far_above(depth, std::max({room, recent_depth_, earlier_depth_}))};
    if (verdict.out_of_order) {
      suspect(parting);
    } else if (suspicion != unproven && suspicion > 0) {
      --suspicion;
    }
    last_miss_ = {.parting = parting, .depth = depth};
    return verdict;
  }

 private:
  static constexpr std::uint8_t unproven = 255;  // no such prompt has been found yet
  static constexpr std::uint8_t replies_to_clear = 8;
  static constexpr std::uint32_t replies_remembered = 32;

  struct Miss {
    Parting parting = Parting::at_end;
    double depth = 0;
  };

  static bool is_far_above(double depth, double other) { return 2 * depth < other; }

  std::uint8_t& suspicion_of(Parting parting) { return suspicion_.at(static_cast<std::size_t>(parting)); }

  void suspect(Parting parting) { suspicion_of(parting) = std::max(suspicion_of(parting), replies_to_clear); }

  void age() {
    if (++replies_ % replies_remembered != 0) return;
    earlier_depth_ = std::exchange(recent_depth_, 0);
    last_miss_.reset();
  }

  std::array<std::uint8_t, 3> suspicion_{0, unproven, unproven};  // every engine resumes where a prompt ended
  std::optional<Miss> last_miss_;
  double recent_depth_ = 0;  // of hits
  double earlier_depth_ = 0;
  std::uint32_t replies_ = 0;
};

}  // namespace warmroute::core
