#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "base/time.hpp"

namespace warmroute::warming {

// How soon prefixes have come back, by how often they had been used and how long they had been idle. One prefix has
// too short a history to tell a popular document from a finished burst; those in its class together do not.
class ReuseOdds {
 public:
  void note_wait(std::uint32_t uses, Duration idle, Duration waited) {
    cells_.at(cell_of(uses, idle)).seconds += to_seconds(waited);
  }
  void note_reuse(std::uint32_t uses, Duration idle) { ++cells_.at(cell_of(uses, idle)).reuses; }

  void fade(double kept_share) {
    for (Cell& cell : cells_) cell = {.reuses = cell.reuses * kept_share, .seconds = cell.seconds * kept_share};
  }

  // A class that has hardly been seen borrows from the next younger one, which every prefix in it has passed through.
  [[nodiscard]] double reuses_per_second(std::uint32_t uses, Duration idle) const {
    const std::size_t index = cell_of(uses, idle);
    Cell sum = cells_.at(index);
    if (sum.reuses < reuses_trusted && index % age_classes > 0) {
      sum.reuses += cells_.at(index - 1).reuses * borrowed_share;
      sum.seconds += cells_.at(index - 1).seconds * borrowed_share;
    }
    return sum.reuses / (sum.seconds + to_seconds(idle) + 1);
  }

 private:
  static constexpr std::size_t use_classes = 8;
  static constexpr std::size_t age_classes = 12;
  static constexpr double reuses_trusted = 10;
  static constexpr double borrowed_share = 0.25;

  struct Cell {
    double reuses = 0;
    double seconds = 0;
  };

  static std::size_t cell_of(std::uint32_t uses, Duration idle) {
    const auto use_class = std::min<std::size_t>(std::bit_width(uses / 2), use_classes - 1);
    const auto age_class =
        std::min<std::size_t>(std::bit_width(static_cast<std::uint64_t>(idle / 2s)), age_classes - 1);
    return (use_class * age_classes) + age_class;
  }

  std::array<Cell, use_classes * age_classes> cells_{};
};

}  // namespace warmroute::warming
