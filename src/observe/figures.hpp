#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "observe/histogram.hpp"

namespace warmroute::observe {

inline constexpr std::array<std::string_view, 4> miss_causes{"new", "evicted", "spilled", "unexplained"};
inline constexpr std::array cache_scales{0.5, 1.0, 2.0, 4.0};

// Templates and uneven tokens blur a prediction this much.
inline constexpr double blur_tokens = 32;

using Misses = std::array<std::uint64_t, miss_causes.size()>;
using ByScale = std::array<double, cache_scales.size()>;

// What a request could reuse when it was placed, in shares of its prompt. Each of the first three is at most the one
// before it.
struct Outlook {
  double seen = 0;  // in any earlier request
  double held_anywhere = 0;
  double held_there = 0;
  ByScale in_pooled_cache{};
  double under_random = 0;  // 0 outside the sample, and weighted within it
  bool read = true;         // false if the engine's prompt is unknown to us
};

// Splits what the engine did not find, so that the parts add up. Up to `page_tokens` may be lost to whole pages.
Misses attribute(const Outlook& outlook, std::uint64_t prompt_tokens, std::uint64_t cached_tokens, double page_tokens);

// Sums of what engines have reported, and of times that we took.
struct Measured {
  std::uint64_t prompt_tokens = 0;
  std::uint64_t checked_tokens = 0;  // of those, the ones of which the engine has told how many were cached
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;
  Misses missed_tokens{};
  double gpu_seconds_saved = 0;
  std::uint64_t warming_requests = 0;
  std::uint64_t warming_failures = 0;
  std::uint64_t warming_tokens = 0;  // computed; estimated where a reply has no counts
  double warming_gpu_seconds = 0;
  Histogram time_to_first_token{first_token_bounds};
  Histogram time_per_output_token{per_token_bounds};
  Histogram duration{duration_bounds};
  Histogram queue_time{queue_bounds};
  Histogram overhead{overhead_bounds};

  // What warming computed is no saving, even if a request then finds it.
  [[nodiscard]] std::uint64_t net_cached_tokens() const {
    return cached_tokens - std::min(cached_tokens, warming_tokens);
  }
  [[nodiscard]] double net_gpu_seconds_saved() const { return std::max(0.0, gpu_seconds_saved - warming_gpu_seconds); }
};

// Sums of what we expected, in tokens, over all served requests.
struct Estimated {
  double prompt_tokens = 0;
  double available_tokens = 0;
  double chosen_tokens = 0;
  double random_tokens = 0;
  ByScale pooled_tokens{};
  double random_gpu_seconds_saved = 0;  // over the requests that count towards the measured one
};

struct Figures {
  Measured measured;
  Estimated estimated;

  void operator+=(const Figures& other);
};

inline std::optional<double> ratio(auto part, auto whole) {
  if (whole <= 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace warmroute::observe
