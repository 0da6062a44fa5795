#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/admission/turn.hpp"

namespace warmroute::core {

// The turns that wait for room in the caches, and the pace at which they must go in so that none waits too long.
class WaitingRoom {
 public:
  struct Held {
    Fingerprint prompt;
    Turn turn;
    double reserved_tokens = 0;  // of its tenant's cap
  };
  // The lower, the more a tenant deserves the next place.
  using Rank = std::function<double(Hash tenant)>;

  void add(Ticket ticket, Held held);
  // The ticket must be waiting.
  Held take(Ticket ticket);
  // It has been given a place, which counts towards the pace.
  void count_admission() { due_ = std::max(0.0, due_ - 1); }
  void owe(double admissions) { due_ += admissions; }

  // False if the last look was only a moment ago.
  bool look(Duration wait_max, Time now);
  // The oldest, if its time is up.
  [[nodiscard]] std::optional<Ticket> overdue(Duration wait_max, Time now) const;
  // Whether the next has to go in, room or not.
  [[nodiscard]] bool is_due() const { return due_ >= 1; }
  // For each model, the oldest turn of the most deserving tenant.
  [[nodiscard]] std::vector<Ticket> next_in_line(const Rank& rank) const;

  [[nodiscard]] bool has_any_for(const std::string& model) const { return by_model_.contains(model); }
  [[nodiscard]] const std::map<Ticket, Held>& entries() const { return entries_; }
  [[nodiscard]] std::uint64_t body_bytes() const { return body_bytes_; }
  [[nodiscard]] Duration longest_wait(Time now) const;

 private:
  std::map<Ticket, Held> entries_;                                    // oldest first
  std::map<std::string, std::map<Hash, std::set<Ticket>>> by_model_;  // and by tenant
  std::uint64_t body_bytes_ = 0;
  double due_ = 0;  // admissions
  Time looked_at_;
};

}  // namespace warmroute::core
