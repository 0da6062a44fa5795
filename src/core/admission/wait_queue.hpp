#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/admission/turn.hpp"

namespace warmroute::core {

struct QueueLimits {
  std::uint32_t requests_max = 1024;
  std::uint64_t bytes_max = std::uint64_t{256} << 20U;
  Duration timeout = 30s;  // a ticket's owner keeps to it
};

// The replicas that a waiting request should have, as a rule because they hold its prefix.
struct Homes {
  std::vector<ReplicaId> replicas;  // empty if any will do
  Time awaited_until;               // after that it also takes a place that nobody is at home in
};

// Requests that no replica has room for yet, oldest first.
class WaitQueue {
 public:
  struct Entry {
    Fingerprint prompt;
    Turn turn;
    Homes homes;
    Time queued_at;
    std::size_t overtakes_left = 0;  // after these it takes any place, and so it does once it is due
    Time due_at = never;
  };

  [[nodiscard]] bool has_room(const Fingerprint& prompt, const QueueLimits& limits) const {
    return entries_.size() < limits.requests_max && bytes_ + prompt.body_bytes <= limits.bytes_max;
  }

  // It may be overtaken by about as many as it has to wait for.
  void push(Ticket ticket, Entry entry) {
    constexpr std::size_t overtakes_min = 64;
    entry.overtakes_left = overtakes_min + entries_.size();
    bytes_ += entry.prompt.body_bytes;
    entries_.emplace(ticket, std::move(entry));
  }

  // The ticket must be waiting.
  Entry take(Ticket ticket) {
    Entry entry = std::move(entries_.extract(ticket).mapped());
    bytes_ -= entry.prompt.body_bytes;
    return entry;
  }

  Entry& operator[](Ticket ticket) { return entries_.at(ticket); }
  [[nodiscard]] const std::map<Ticket, Entry>& entries() const { return entries_; }

 private:
  std::map<Ticket, Entry> entries_;
  std::uint64_t bytes_ = 0;
};

}  // namespace warmroute::core
