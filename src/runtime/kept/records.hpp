#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "runtime/kept/record.hpp"

namespace warmroute::runtime {

// What outlasts a process. Of two records with one key the later wins, so copies may be merged in any order and any
// number of times, and nothing is counted twice. Any thread may call it.
class Records {
 public:
  // Where copies are kept.
  enum class Place : std::uint8_t { journal, redis };

  struct Held {
    Record record;
    Time heard_at;
  };

  static constexpr std::size_t records_max = 1'000'000;
  // Past the bound, the first records under this prefix go.
  static constexpr std::string_view use_prefix = "use/";

  // Replaces whatever the key has held.
  void put(const std::string& key, std::string value, std::chrono::seconds lifetime);
  // Lets it live on, and still lose to any change that was made meanwhile.
  void prolong(Record record, std::chrono::seconds lifetime);
  // False if a later one is held.
  bool merge(Record record, Place from);
  void expire();

  [[nodiscard]] std::optional<Record> find(const std::string& key) const;
  // In the order of their keys. It holds the lock for a few at a time, and never during `visit`.
  void for_each(const std::string& prefix, const std::function<void(const Held&)>& visit,
                const std::string& first_key = "") const;
  [[nodiscard]] bool is_full() const;

  // While a place is open, changes wait for it.
  void set_open(Place place, bool open);
  void mark_unsent(Place place, const std::string& key);
  std::vector<Record> take_unsent(Place place, std::size_t count_max);

  // Whether the other gateways can be heard.
  void set_in_touch(bool in_touch);
  // Nothing during an outage. Silence from before this time says nothing about another gateway.
  [[nodiscard]] std::optional<Time> in_touch_since() const;

 private:
  void store(Record record, std::optional<Place> from);

  mutable std::mutex mutex_;
  std::map<std::string, Held> held_;
  std::array<std::optional<std::set<std::string>>, 2> unsent_;  // by place
  std::optional<Time> in_touch_since_ = Time();
};

// The calendar's clock, which all gateways are taken to share.
std::uint64_t unix_milliseconds();

}  // namespace warmroute::runtime
