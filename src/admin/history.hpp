#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pool/status.hpp"

namespace warmroute::admin {

// What each pool did lately, in a fixed number of steps for each range. For one thread.
class History {
 public:
  static constexpr Duration interval = 1s;

  // Books what the pools have counted since the last call.
  void add(const std::vector<pool::PoolStatus>& pools, Time now);

  // Of one pool, or of all if it is empty. Nothing if there is no such range.
  [[nodiscard]] std::optional<std::string> json(std::string_view range_name, const std::string& pool, Time now) const;

 private:
  using Counts = std::array<double, 9>;

  struct Work {
    PolicyKind policy = PolicyKind::automatic;
    Counts counts{};
  };
  struct Reading {
    Duration age{};
    Counts counts{};
  };
  struct Step {
    Time start;
    Time end;
    std::size_t readings = 0;
    std::map<std::string, Work> pools;
  };
  struct Range {
    std::string_view name;
    std::size_t readings_per_step = 1;
    std::size_t steps_max = 0;
    std::deque<Step> steps;
  };

  std::optional<Time> read_at_;
  std::map<std::string, Reading> last_;
  std::vector<Range> ranges_{{"5m", 1, 300, {}}, {"1h", 15, 240, {}}, {"24h", 360, 240, {}}};
};

}  // namespace warmroute::admin
