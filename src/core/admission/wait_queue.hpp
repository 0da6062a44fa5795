#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "base/fingerprint.hpp"
#include "core/types.hpp"

namespace warmroute::core {

struct QueueLimits {
  std::uint32_t requests_max = 1024;
  std::uint64_t bytes_max = std::uint64_t{256} << 20U;
};

// Requests that no replica has room for yet, oldest first.
class WaitQueue {
 public:
  struct Entry {
    Fingerprint prompt;
  };

  [[nodiscard]] bool has_room(const Fingerprint& prompt, const QueueLimits& limits) const {
    return entries_.size() < limits.requests_max && bytes_ + prompt.body_bytes <= limits.bytes_max;
  }

  // False when the queue is full.
  bool push(Ticket ticket, const Fingerprint& prompt, const QueueLimits& limits) {
    if (!has_room(prompt, limits)) return false;
    bytes_ += prompt.body_bytes;
    entries_.emplace(ticket, Entry{.prompt = prompt});
    return true;
  }

  // False if the ticket was not waiting.
  bool erase(Ticket ticket) {
    const auto found = entries_.find(ticket);
    if (found == entries_.end()) return false;
    bytes_ -= found->second.prompt.body_bytes;
    entries_.erase(found);
    return true;
  }

  [[nodiscard]] const std::map<Ticket, Entry>& entries() const { return entries_; }

 private:
  std::map<Ticket, Entry> entries_;
  std::uint64_t bytes_ = 0;
};

}  // namespace warmroute::core
