#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/time.hpp"

namespace warmroute::core {

// What a pool that is past its knee is short of.
enum class Shortage : std::uint8_t { none, cache, compute };

inline constexpr std::array<std::string_view, 3> shortage_names{"none", "cache", "compute"};

constexpr std::string_view to_string(Shortage shortage) {
  return shortage_names.at(static_cast<std::size_t>(shortage));
}

struct Overload {
  Shortage shortage = Shortage::none;
  std::size_t held = 0;  // turns that wait for room in the caches
  std::size_t queued = 0;
  Duration longest_wait{};
  std::uint32_t wanted_replicas = 0;  // that would end the shortage
  std::uint64_t held_total = 0;
  std::uint64_t slo_refusals = 0;
  Duration think_time{};  // these two are what the gate goes by, while cache is short
  double usable_cache_share = 1;
};

}  // namespace warmroute::core
