#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/usage.hpp"
#include "core/policy/policy.hpp"
#include "core/units/cap.hpp"
#include "core/units/cost_meter.hpp"
#include "core/units/fair_queue.hpp"
#include "core/units/fullness.hpp"

namespace warmroute::core {

// What one tenant has had of a pool. Token counts are as replies report them.
struct TenantUse {
  double units = 0;  // in the last minute
  double weighted_tokens = 0;
  std::uint64_t requests = 0;  // served
  std::uint64_t refused = 0;   // by the queue
  std::uint64_t queued = 0;    // now
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;
  std::uint64_t replies_with_cached_count = 0;
  double replica_seconds_saved = 0;

  // Leaves `units` and `queued`, which are not counts.
  void add(const TenantUse& more);
};

// A pool's size and demand, in model units.
struct PoolUnits {
  Weights weights;
  std::optional<double> capacity;  // of the usable replicas
  double used = 0;
  double sold = 0;
  std::uint32_t wanted_replicas = 1;
};

// Weighs a pool's work, and divides it among tenants. Without tenants it only weighs.
class ModelUnits {
 public:
  // One request's stay on one replica.
  struct UnitCharge {
    CostMeter::Mark mark;
    Hash tenant = 0;
    Tokens expected;
    double charged = 0;
  };

  // A replica is full with `prefill_max` of queued prefill. `in_flight_max` is the Router's limit.
  void configure(std::span<const Share> shares, Duration prefill_max, std::uint32_t in_flight_max);
  void set_charges(Charges* charges) { charges_ = charges; }
  [[nodiscard]] bool has_tenants() const { return !accounts_.empty(); }

  void add_replica(ReplicaId replica);
  void observe(const Replica& replica, const EngineReport& report, Time now);
  [[nodiscard]] bool has_room(const Replica& replica, Time now) const;
  // False if all are full. Otherwise leaves those that may have the request.
  bool narrow(Hash tenant, std::vector<Candidate>& candidates, Time now) const;

  // `reach` is by replica.
  void queued(Ticket ticket, const Fingerprint& prompt, std::span<const Reach> reach, const Fleet& fleet, Time now);
  void left_queue(Ticket ticket, const Fingerprint& prompt, Time now);
  // For want of room, at once or after a wait.
  void refused(const Fingerprint& prompt, Time now);
  // The same for a wait at the ConversationGate. The first returns what the second takes back.
  double held(const Fingerprint& prompt, Time now);
  void left_hold(const Fingerprint& prompt, double weighted_tokens, Time now);
  // The lower, the more a tenant deserves room: by its class, and then by what it has had for its units.
  [[nodiscard]] double rank(Hash tenant, Time now) const;
  // Under an SLO, the share of a replica that its requests leave to those that deserve it more.
  [[nodiscard]] double yield(Hash tenant, Time now) const;
  FairQueue& queue() { return queue_; }

  UnitCharge placed(const Fingerprint& prompt, const Candidate& chosen, Time now);
  void first_token(UnitCharge& unit_charge, Time now) { meter_.prefilled(unit_charge.mark, unit_charge.expected, now); }
  void ended(const UnitCharge& unit_charge, const Replica& replica, std::uint32_t slots, Outcome outcome,
             const Usage& usage, Time now);
  // Another gateway's request counts towards the pool's demand and its tenant's share and cap, and in no other figure.
  void ended_elsewhere(const UnitCharge& unit_charge, Outcome outcome, const Usage& usage, Time now);
  // One from before the last few seconds counts only towards the cap, as of its own time.
  UnitCharge placed_long_ago(const Fingerprint& prompt, const Candidate& chosen);
  void ended_long_ago(const UnitCharge& unit_charge, Outcome outcome, const Usage& usage, Time at);

  [[nodiscard]] TenantUse use_of(Hash tenant, Time now) const;
  // By tenant, what has been used since the last call.
  std::unordered_map<Hash, TenantUse> take_new_use() { return std::exchange(new_use_, {}); }
  [[nodiscard]] PoolUnits totals(const Fleet& fleet, Time now) const;

 private:
  struct Account {
    double units = 1;
    TenantUse use;
    RecentUse recent;
    std::optional<double> usual_output_tokens;
  };

  Account* account_of(Hash tenant);
  // It is of the batch class, and interactive tenants are active.
  [[nodiscard]] bool is_outranked(Hash tenant, Time now) const {
    return now < interactive_until_ && queue_.is_batch(tenant);
  }
  [[nodiscard]] double claim(Hash tenant, Time now) const;
  Tokens expect(const Fingerprint& prompt, double held_bytes, double token_bytes);
  double settle(const UnitCharge& unit_charge, const Tokens& used, Time now);
  void price_hits(const Replica& replica);
  void charge(Hash tenant, double weighted_tokens, Time now);
  [[nodiscard]] double full_batch(const Replica& replica, std::uint32_t slots, const Tokens& tokens) const;

  Duration prefill_max_{};
  Time interactive_until_;  // interactive tenants count as active
  double top_claim_ = 0;    // among the tenants that were refused of late
  Time top_claim_until_;
  std::uint32_t in_flight_max_ = 0;
  double sold_ = 0;
  Charges* charges_ = nullptr;
  CostMeter meter_;
  FairQueue queue_;
  std::vector<Fullness> fullness_;              // by replica
  std::unordered_map<Hash, Account> accounts_;  // of the configured tenants
  std::unordered_map<Hash, TenantUse> new_use_;
  double token_seconds_ = 0;  // by the last prefill rate of any replica; it stands in for those without one
  std::map<Hash, std::uint64_t> unpriced_tokens_;  // by tenant, the hits that wait for one
  RecentUse served_;
  RecentUse refused_;
};

}  // namespace warmroute::core
