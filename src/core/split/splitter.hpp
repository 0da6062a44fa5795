#pragma once

#include <optional>
#include <span>

#include "base/service_level.hpp"
#include "core/policy/policy.hpp"
#include "core/split/transfer_time.hpp"

namespace warmroute::core {

struct SplitSettings {
  SplitRule rule = SplitRule::automatic;
  bool pulls_prefixes = false;
};

struct SplitStatus {
  std::uint64_t split_requests = 0;
  std::uint64_t pulled_requests = 0;
  std::optional<double> wanted_prefill_share;  // of the replicas
  double transfer_bytes_per_second = 0;        // of prompt; 0 if not measured of late
};

// Decides what other replicas do for a request: compute its prompt, or lend it a prefix.
// docs/guides/split.md has the costs.
class Splitter {
 public:
  // The prefill replica that would be done soonest.
  struct Offer {
    double queue_seconds = 0;
    double own_seconds = 0;
    double work_per_second = 0;
    double usual_seconds = 0;  // of its prefills

    [[nodiscard]] double seconds() const { return queue_seconds + own_seconds; }
  };

  // One request's part, kept with its placement.
  struct Help {
    bool is_split = false;
    std::optional<ReplicaId> source;
    std::uint32_t moved_bytes = 0;
    Time due_at;                     // of its first token, roughly
    std::optional<Time> timed_from;  // if nothing but the transfer will lie between then and its first token

    void note_handover(const Replica& decoder, Time now) {
      timed_from = is_split && decoder.load.queued_work(now) == 0 ? std::optional(now) : std::nullopt;
    }
  };

  explicit Splitter(const Fleet& fleet) : fleet_(fleet) {}

  void configure(const SplitSettings& settings, const ServiceLevel& slo);
  [[nodiscard]] bool is_at_work() const { return fleet_.has_roles() || settings_.pulls_prefixes; }

  // `reach` is by replica, here and below.
  [[nodiscard]] std::optional<Offer> best_offer(const Fingerprint& prompt, std::span<const Reach> reach,
                                                Time now) const;
  // Null where no prefix can be pulled. It lasts until the next call.
  const PullCost* pull_cost(const Fingerprint& prompt, const Replica& any, Time now);
  // `choice` is the policy's for the whole request, and may change.
  Help plan(const Situation& situation, std::span<const Reach> reach, Choice& choice, bool may_change_replica);

  void note_first_token(const Help& help, const Replica& replica, Time now);
  void count_split() { ++counts_.split_requests; }
  // Before the charge is removed.
  void note_served(const Replica& replica, const Load::Charge& charge, const Usage& usage, Time now);

  [[nodiscard]] SplitStatus status(Time now) const;

 private:
  [[nodiscard]] double stall_weight(const Load& load, const Fingerprint& prompt) const;
  [[nodiscard]] double transfer_seconds(const Situation& situation, const Candidate& decoder, const Offer& offer) const;
  [[nodiscard]] const Candidate* roomiest(const Situation& situation, const Offer& offer) const;
  [[nodiscard]] bool pays(const Situation& situation, const Candidate& alone, const Candidate& decoder,
                          const Offer& offer) const;
  Help plan_pull(const Situation& situation, std::span<const Reach> reach, Choice& choice);

  const Fleet& fleet_;
  SplitSettings settings_;
  Duration first_token_{};
  Duration per_token_{};
  double tokens_per_first_token_ = 0;
  TransferTime transfers_;
  TransferTime pulls_;
  PullCost pull_cost_;
  SplitStatus counts_;
  double prefill_seconds_ = 0;  // of recent requests, each as if it had a replica to itself
  double decode_seconds_ = 0;
};

}  // namespace warmroute::core
