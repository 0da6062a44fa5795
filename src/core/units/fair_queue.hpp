#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/hash.hpp"
#include "core/admission/wait_queue.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// A tenant's claim on a pool.
struct Share {
  Hash tenant = 0;
  double units = 1;
  bool batch = false;
  bool sold = true;  // false if it may use none of the pool's models
};

// Whose turn it is among the tenants that wait: the one that has had the least work for its units, as in start-time
// fair queueing. A tenant that was not waiting starts level with the others, so idle capacity is lent, and neither
// saved up nor owed.
class FairQueue {
 public:
  struct Waiter {
    double weighted_tokens = 0;  // as estimated
    std::uint32_t body_bytes = 0;
  };
  using Waiters = std::map<Ticket, Waiter>;

  // A tenant that is not among them counts as one unit.
  void configure(std::span<const Share> shares);

  void push(Hash tenant, Ticket ticket, Waiter waiter);
  // The ticket must be waiting.
  Waiter erase(Hash tenant, Ticket ticket);
  // A request of this estimated size has got a replica.
  void start(Hash tenant, double weighted_tokens);
  // Work beyond the estimates, or short of them.
  void correct(Hash tenant, double weighted_tokens);

  // The waiting tenants, the most deserving first. Valid until the next call.
  std::span<const Hash> order();
  Waiters& waiters(Hash tenant) { return lanes_[tenant].waiters; }
  // Who must leave a full queue for this newcomer: the newest of the tenant that fills most of it for its units.
  [[nodiscard]] std::optional<Ticket> displaced_by(const Fingerprint& prompt, const QueueLimits& limits);

  [[nodiscard]] bool is_batch(Hash tenant) const;
  [[nodiscard]] bool batch_is_due() const { return batch_debt_ < 0; }
  [[nodiscard]] std::size_t waiting(Hash tenant) const;
  [[nodiscard]] double waiting_tokens() const;

 private:
  struct Lane {
    double units = 1;
    bool batch = false;
    double progress = 0;  // weighted tokens for each unit
    Waiters waiters;
    std::uint64_t waiting_bytes = 0;
  };

  void catch_up(Lane& lane) const;
  void credit_batch(double interactive_tokens);

  std::unordered_map<Hash, Lane> lanes_;
  std::vector<Hash> waiting_;  // the tenants that have waiters
  std::vector<Hash> order_;
  std::array<double, 2> front_{};  // by class, the greatest progress at which a request has started
  double batch_debt_ = 0;          // below zero, the batch class goes first
};

}  // namespace warmroute::core
