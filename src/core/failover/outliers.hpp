#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/fingerprint.hpp"
#include "core/failover/judgement.hpp"
#include "core/fleet/fleet.hpp"
#include "core/policy/policy.hpp"

namespace warmroute::core {

// The attempts that one request has had. A request that is served at once has none on record.
struct History {
  struct Place {
    ReplicaId replica = 0;
    Hash key = 0;  // its id may pass to another replica
    Time sent_at;
    Hash held_prefix = 0;  // the last block that the replica was expected to hold
  };

  std::vector<PastAttempt> attempts;
  std::vector<Place> places;  // by attempt
};

// Finds the replicas that do less useful work than their siblings, and keeps requests from them.
class Outliers {
 public:
  explicit Outliers(Fleet& fleet) : fleet_(fleet) {}

  [[nodiscard]] PastAttempt describe(ReplicaId replica, Outcome outcome, const Fingerprint& prompt, Time now) const;

  // An attempt has ended without doing work.
  void note_failure(History& history, History::Place place, Outcome outcome, const Fingerprint& prompt, Time now);
  void note_served(History& history, History::Place place, const Fingerprint& prompt, bool silent, Time now);
  // Once, as the request ends.
  void judge(const History& history, const Fingerprint& prompt, Time now);

  // Takes out the suspect replicas, if others remain. Each keeps the prompts that it holds best, and gets a few others
  // with which to prove itself. Candidates must have their reach.
  static void pass_over_suspects(std::vector<Candidate>& candidates, const Fingerprint& prompt, Ticket ticket,
                                 bool is_retry, Time now);

  // For a retry: keeps the replicas whose answer would settle most, if there are any. Those are sound, and after a
  // refusal that the prompt's length may explain, have served as long a one.
  static void prefer_witnesses(std::vector<Candidate>& candidates, const History& history, const Fingerprint& prompt);
  // Whether it is known to fail, and has just had a chance to prove otherwise.
  static bool must_rest(const Replica& replica, Time now);

 private:
  void note_loss(const History::Place& place, Outcome outcome, const Fingerprint& prompt, Time now);
  void eject_those_outdone(const History::Place& served, const Fingerprint& prompt, Time now);

  Fleet& fleet_;
  std::vector<ReplicaId> accused_;  // have lost enough to be ejected, once a sibling shows that it does better
};

// The hash of the last block within a prompt's first `bytes`, or 0.
Hash prefix_at(std::span<const Block> blocks, std::uint32_t bytes);

}  // namespace warmroute::core
