#pragma once

#include <array>
#include <cstdint>

#include "core/admission/turn.hpp"

namespace warmroute::core {

// How a pool's conversations have behaved of late.
class Habits {
 public:
  void note(const Turn& turn);

  // Most turns come within this time of the one before.
  [[nodiscard]] Duration think_time() const;
  // What a conversation takes of a cache, in the mean over its turns.
  [[nodiscard]] double usual_bytes() const { return usual_bytes_; }
  // Whether requests that open like this one are seldom followed by another turn.
  [[nodiscard]] bool is_one_off(const Turn& turn) const;

 private:
  struct Application {
    Hash key = 0;
    std::uint8_t openings = 0;
    std::uint8_t sequels = 0;
  };

  void count_for_application(const Turn& turn);

  std::array<std::uint16_t, 96> think_times_{};  // four steps to a doubling, from a millisecond
  std::uint32_t sequels_ = 0;                    // their sum
  double usual_bytes_ = 0;
  std::array<Application, 256> applications_{};  // a newer one may take another's slot
};

}  // namespace warmroute::core
