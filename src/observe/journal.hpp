#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/usage.hpp"
#include "observe/events.hpp"
#include "observe/figures.hpp"

namespace warmroute::observe {

struct Entry {
  std::string request_id;  // empty until the reply has begun
  std::string model;
  std::string_view route;
  Time placed_at;
  core::Reason reason = core::Reason::load;
  core::Wait waited_for = core::Wait::none;
  std::optional<Duration> wait;  // before its first attempt; known once the reply has begun
  Hash prefilled_by = 0;
  std::uint32_t attempts = 0;
  float prompt_tokens = 0;
  std::size_t candidates = 0;
  std::vector<Option> options;  // the chosen one first; not all, in a large pool
  std::optional<core::Outcome> outcome;
  Usage usage;
  Misses missed_tokens{};
  std::optional<Duration> time_to_first_token;
  std::optional<Duration> duration;
};

// The last decisions of one pool.
class Journal {
 public:
  static constexpr std::size_t entries_max = 1000;

  // Entries are numbered as they are placed: a request that has waited for long is a recent one all the same.
  using Number = std::uint64_t;

  // `earlier` is the number of its earlier attempt, or 0.
  Number write(const Placed& placed, const Batch& batch, Number earlier, Time now);
  // Null if newer ones have taken its place.
  Entry* find(Number number);
  [[nodiscard]] const Entry* find(std::string_view request_id) const;
  // The newest first, with only their chosen options.
  [[nodiscard]] std::vector<Entry> latest(std::size_t count) const;

 private:
  std::vector<Entry> entries_{entries_max};  // by number; their memory is used again
  Number newest_ = 0;
};

}  // namespace warmroute::observe
