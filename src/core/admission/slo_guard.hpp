#pragma once

#include <vector>

#include "base/service_level.hpp"
#include "core/policy/policy.hpp"

namespace warmroute::core {

// Which replicas would serve a request within the SLO, and leave those that they have within it too.
class SloGuard {
 public:
  void configure(const ServiceLevel& slo) { slo_ = slo; }
  [[nodiscard]] const ServiceLevel& slo() const { return slo_; }

  void add_replica(ReplicaId replica);
  void note_placed(const Replica& replica, const Load::Charge& charge, Time now);
  void note_first_token(ReplicaId replica, const Load::Charge& charge, Time now);
  // Before the charge is removed.
  void note_served(const Replica& replica, const Load::Charge& charge, const Usage& usage, Time now);

  // Takes out the candidates that would not. False if none is left. `yield` is the share of a replica that this
  // request has to leave to more deserving ones.
  bool narrow(const Fingerprint& prompt, std::vector<Candidate>& candidates, Duration waited, double yield,
              Time now) const;

 private:
  // Means over recent replies.
  struct TokenCost {
    double token_seconds = 0;
    double lone_token_seconds = 0;  // of the last request that ran alone, or of a quicker one since
    double deviation = 0;
    double requests = 0;  // that shared the replica
    double output_tokens = 0;
    std::uint32_t replies = 0;
    Time measured_at;
  };

  struct Record {
    Pace prefill;  // Load's is learned only as replies end, and those of an overloaded replica end late
    TokenCost cost;
    Time prefill_paid_at;  // when its recent prefill will have left decoding its due share of the time
  };

  [[nodiscard]] bool starts_in_time(const Candidate& candidate, double work, Duration waited, double share,
                                    Time now) const;
  [[nodiscard]] bool keeps_pace(const Replica& replica, double work, double share, Time now) const;
  [[nodiscard]] double work_per_second(const Replica& replica) const;

  ServiceLevel slo_;
  std::vector<Record> records_;  // by replica
};

}  // namespace warmroute::core
