#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/engine_report.hpp"
#include "base/usage.hpp"
#include "core/admission/conversation_gate.hpp"
#include "core/admission/retry_budget.hpp"
#include "core/admission/slo_guard.hpp"
#include "core/admission/wait_queue.hpp"
#include "core/admission/waiting_room.hpp"
#include "core/events/kv_feeds.hpp"
#include "core/failover/outliers.hpp"
#include "core/fleet/fleet.hpp"
#include "core/forecast.hpp"
#include "core/index/hint_table.hpp"
#include "core/index/prefix_index.hpp"
#include "core/observer.hpp"
#include "core/overload.hpp"
#include "core/policy/policy.hpp"
#include "core/saved_index.hpp"
#include "core/sharing/sharing.hpp"
#include "core/split/splitter.hpp"
#include "core/units/tenant_turns.hpp"

namespace warmroute::core {

struct RouterLimits {
  std::size_t index_bytes_max = std::size_t{256} << 20U;
  std::uint32_t in_flight_max = 0;  // on each replica; 0 for no limit
  QueueLimits queue;
  RetryLimits retries;
  Duration hang_timeout = 20s;
  std::vector<Share> tenants{};
  Duration queued_prefill_max = 500ms;  // with tenants, a replica that has this much is full
  Duration cache_wait_max = 4min;       // at the ConversationGate; 0 for no gate
  ServiceLevel slo{};
  SplitSettings split{};
};

// All routing state of one pool, as a state machine: it has no clock, I/O or lock, and is handed the time.
//
// A ticket is waiting, placed or ended, and only the router moves it. Its owner ends it exactly once, with finish or
// cancel, unless the router has ended it with a refusal. Calls on an ended ticket do nothing.
//
// router.cpp has a request's way. The gate, the queue, retries, split requests and what is observed of replicas have
// a router_*.cpp each.
class Router final : private Dispatcher {
 public:
  explicit Router(std::unique_ptr<Policy> policy, const RouterLimits& limits = {});

  void set_policy(std::unique_ptr<Policy> policy) { policy_ = std::move(policy); }
  void set_observer(Observer* observer) { observer_ = observer; }
  void set_limits(const RouterLimits& limits);

  // A new replica counts as down until a probe passes. `identity` is the same on every gateway: its URL, say.
  ReplicaId add_replica(std::string_view identity);
  void set_membership(ReplicaId replica, Replica::Membership membership);
  void set_speculative(ReplicaId replica, bool speculative) { fleet_.set_speculative(replica, speculative); }
  void set_role(ReplicaId replica, Role role, Handover handover) { fleet_.set_role(replica, role, handover); }

  void observe(ReplicaId replica, Probe probe, Time now);
  void observe(ReplicaId replica, const EngineReport& report, Time now);
  void observe_context(ReplicaId replica, std::uint64_t tokens) { fleet_[replica].health.context.report(tokens); }
  void observe_sleep(ReplicaId replica, bool asleep, Time now);
  void observe_models(ReplicaId replica, std::vector<std::string> models, std::vector<std::string> aliases = {});
  void observe_loaded(ReplicaId replica, std::optional<std::vector<std::string>> models) {
    fleet_[replica].loaded.report(std::move(models));
  }
  // After a change to a replica's feed: if it has lost track or the cache is cleared, so have the estimates.
  void heed_kv_feed(ReplicaId replica);
  KvFeeds& kv_feeds() { return kv_feeds_; }
  [[nodiscard]] const KvFeeds& kv_feeds() const { return kv_feeds_; }

  ModelUnits& units() { return units_; }
  [[nodiscard]] const ModelUnits& units() const { return units_; }

  Sharing& sharing() { return sharing_; }
  [[nodiscard]] const Sharing& sharing() const { return sharing_; }
  void hear(const PeerUpdate& update, Time now);

  // Looks the prompt up, chooses, charges the load and records the prefix, in one step.
  Admission submit(const Fingerprint& prompt, Time now);
  void first_token(Ticket ticket, Time now);
  // The prefill leg of this ticket, which is a ticket of its own, has been served.
  void note_handover(Ticket ticket, Time now);
  // From now on its retries go on with a reply that has begun.
  void note_resuming(Ticket ticket);
  // Whether a retry would find room on a usable replica.
  bool could_move(Ticket ticket, Time now);
  // Moves a placement to a replica that it has not tried; as `cancelled`, with no blame on the one that it leaves.
  // Without a grant it stays where it is.
  std::optional<Grant> retry(Ticket ticket, Outcome outcome, Time now);
  // After a retry without a grant: if the other replicas are merely full, the ticket waits again, in its old place.
  bool requeue(Ticket ticket, Outcome outcome, Time now);
  // True if the ticket's replica sleeps or has hung, and another could serve. The caller then retries as `unreachable`.
  bool give_up_if_hung(Ticket ticket, Time now);
  // For a ticket that still waits, `busy` says that it has waited too long.
  void finish(Ticket ticket, Outcome outcome, const Usage& usage, Time now);
  void cancel(Ticket ticket, Time now) { finish(ticket, Outcome::cancelled, {}, now); }
  // Places waiting tickets where there is room. The caller needs it after changing limits or membership, and at every
  // `look_interval` while needs_looks(), since time alone makes room.
  void admit_waiting(Time now);
  static constexpr Duration look_interval = 50ms;
  [[nodiscard]] bool needs_looks(Time now) const;
  // For a ticket that is held, and whose client would not wait any longer.
  void end_hold(Ticket ticket, Time now);
  // For good: the pool or the gateway is going, and what is held would be lost.
  void open_gate(Time now);

  // What has become of waiting tickets since the last call.
  std::vector<Admission> take_admissions() { return std::exchange(admissions_, {}); }

  // Adds one of SavedIndex::parts.
  void export_index(std::size_t part, SavedIndex& estimates) const;
  // Before any request or report. Replicas are matched by their identity.
  void import_index(const SavedIndex& estimates, Time now);

  // Who holds how much of a prompt. It changes no estimate, and index().footprint() then refers to this prompt.
  const Match& look_up(std::span<const Block> blocks) { return index_.match(blocks); }
  // It changes no estimate either.
  Forecast forecast(const Fingerprint& prompt, Time now);

  [[nodiscard]] const Fleet& fleet() const { return fleet_; }
  [[nodiscard]] const PrefixIndex& index() const { return index_; }
  [[nodiscard]] std::size_t in_flight() const { return placements_.size(); }
  [[nodiscard]] std::size_t waiting() const { return queue_.entries().size() + held_.entries().size(); }
  [[nodiscard]] Overload overload(Time now) const;
  [[nodiscard]] SplitStatus split_status(Time now) const { return splitter_.status(now); }

 private:
  struct Placement {
    Ticket ticket = 0;
    Fingerprint prompt;  // without its blocks, which the index has
    PrefixIndex::Pin pin;
    Load::Charge charge;
    Prediction prediction;
    ModelUnits::UnitCharge unit_charge;
    bool hint_was_new = false;
    std::uint32_t retries = 0;
    std::vector<ReplicaId> tried;
    History history;
    Turn turn;
    Splitter::Help help;
    bool is_resumed = false;
  };

  // Who holds how much of a prompt. It lasts until the index is asked again.
  struct Survey {
    const Match& match;
    std::span<const Reach> reach;  // corrected by KV events
  };

  Survey survey(const Fingerprint& prompt, Time now);
  Admission enter(Ticket ticket, const Fingerprint& prompt, const Turn& turn, Homes homes, const Survey& seen,
                  Time now);
  Admission place(Ticket ticket, const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now);
  Admission refuse(Ticket ticket, const Fingerprint& prompt, Refusal refusal, Time now);
  void rate_candidates(const Survey& seen);

  Admission place_prefill(Ticket ticket, const Fingerprint& prompt, Time now);
  bool meets_slo(const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now);
  Choice choose_with_help(Situation& situation, Placement& placement, const Survey& seen);
  void note_help(Grant& grant, const Placement& placement, Time now) const;

  [[nodiscard]] Duration cache_wait_max() const;
  [[nodiscard]] bool is_gated(const Fingerprint& prompt, const Turn& turn, Time now) const;
  Admission pass_gate(Ticket ticket, const Fingerprint& prompt, const Turn& turn, const Survey& seen, Time now);
  [[nodiscard]] bool can_hold(const Fingerprint& prompt) const;
  Admission hold(Ticket ticket, const Fingerprint& prompt, Turn turn, Time now);
  void admit_held(Time now);
  bool let_in(Ticket ticket, bool is_due, Time now);
  [[nodiscard]] bool queue_hides_conversations(const std::string& model, Time now) const;
  WaitingRoom::Held unhold(Ticket ticket, Time now);
  [[nodiscard]] Homes gate_homes(std::vector<ReplicaId> replicas, Time now) const;

  [[nodiscard]] bool is_full(ReplicaId replica, bool for_retry) const;
  Availability gather_candidates(const Fingerprint& prompt, std::span<const ReplicaId> tried, Time now);
  [[nodiscard]] std::uint64_t context_needed(const Fingerprint& prompt, std::span<const ReplicaId> tried,
                                             Time now) const;
  Grant dispatch(Ticket ticket, const Fingerprint& prompt, Placement& placement, const Survey& seen, Time now);
  void charge(Placement& placement, const Decision& decision, std::uint32_t estimated_bytes);
  void release(Placement& placement, Outcome outcome, const Usage& reported, Time now);
  void learn(const Placement& placement, const Usage& usage, Time now);
  void note_outcome(Placement& placement, Outcome outcome, bool silent, Time now);
  [[nodiscard]] bool may_move(const Placement& placement, Outcome outcome, Time now) const;
  bool spend_retry(Placement& placement, Outcome outcome, Time now);
  Fingerprint withdraw(Placement& placement, Outcome outcome, Time now);

  [[nodiscard]] Homes holders_of(const Fingerprint& prompt, std::span<const Reach> reach, double margin_bytes,
                                 Time now) const;
  [[nodiscard]] Homes homes_of(const Fingerprint& prompt, std::span<const Reach> reach, Time now) const;
  void enqueue(Ticket ticket, WaitQueue::Entry entry, std::span<const Reach> reach, Time now);
  WaitQueue::Entry dequeue(Ticket ticket, Time now);
  [[nodiscard]] Duration home_wait_max() const;
  void refuse_late(Time now);
  Availability gather_for(Ticket waiting, Time now) override;
  std::vector<Candidate>& candidates() override { return candidates_; }
  [[nodiscard]] bool is_ordinary(Ticket waiting) const override;
  void find_homes(Ticket waiting, Time now) override;
  void end_wait(Ticket waiting, Availability availability, Time now) override;
  void refuse_waiting(Ticket waiting, Refusal refusal, Time now) override;

  std::unique_ptr<Policy> policy_;
  Observer* observer_ = nullptr;
  RouterLimits limits_;
  Fleet fleet_;
  Outliers outliers_{fleet_};
  PrefixIndex index_;
  KvFeeds kv_feeds_;
  HintTable hints_;
  ConversationGate gate_{fleet_, index_};
  WaitingRoom held_;
  SloGuard slo_;
  Splitter splitter_{fleet_};
  WaitQueue queue_;
  ModelUnits units_;
  QueueOrder oldest_first_{queue_, fleet_};
  TenantTurns turns_{queue_, fleet_, units_};
  QueueOrder* order_ = &oldest_first_;
  Sharing sharing_{fleet_, index_, hints_, units_};
  RetryBudget retry_budget_;
  std::unordered_map<Ticket, Placement> placements_;
  std::unordered_map<Ticket, Placement> requeued_;  // what waiting tickets have been through
  std::vector<Admission> admissions_;
  std::vector<Candidate> candidates_;  // of the request being placed
  bool any_suspect_ = false;           // among them
  bool any_full_ = false;              // among those that were left out
  bool gate_stays_open_ = false;
  std::uint64_t held_total_ = 0;
  std::uint64_t slo_refusals_ = 0;
  Time refused_for_cache_at_;
  Time refused_for_compute_at_;
  Ticket last_ticket_ = 0;
  Pace arrivals_;
  Time last_arrival_;
};

}  // namespace warmroute::core
