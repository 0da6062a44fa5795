#pragma once

#include <map>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::watch {

// Pools and replicas that other gateways use and this one lacks. Discovery and reloads reach gateways moments apart, so
// only one that stays unknown means that their settings differ.
class UnknownReplicas {
 public:
  void note(Hash key, Time now) {
    std::erase_if(first_seen_, [now](const auto& entry) { return now - entry.second > memory; });
    if (first_seen_.size() < keys_max) first_seen_.emplace(key, now);
    const auto known = first_seen_.find(key);
    if (known != first_seen_.end() && now - known->second >= patience) mismatch_until_ = now + memory;
  }

  [[nodiscard]] bool show_mismatch(Time now) const { return now < mismatch_until_; }

 private:
  static constexpr Duration patience = 3s;
  static constexpr Duration memory = 1min;
  static constexpr std::size_t keys_max = 16;

  std::map<Hash, Time> first_seen_;
  Time mismatch_until_;
};

}  // namespace warmroute::watch
