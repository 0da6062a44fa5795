#pragma once

#include <optional>

#include "core/failover/attempts.hpp"
#include "features/keep_open/keep_open.hpp"
#include "features/resume/resume.hpp"
#include "pipeline/deadlines.hpp"
#include "pipeline/placement.hpp"
#include "pipeline/relay.hpp"
#include "pipeline/split.hpp"

namespace warmroute::pipeline {

// Carries an admitted request through core::run_attempts: to its replica, and the reply to the client.
class Forwarder final : public core::Carrier, public Watched {
 public:
  Forwarder(Request& request, Placement& placement, Upstream& upstream);
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  ~Forwarder() override;

  [[nodiscard]] bool must_wait() const override;
  Task<bool> wait() override;
  Task<core::Outcome> attempt() override;
  [[nodiscard]] core::Progress progress() const override;
  Task<bool> move_on(core::Outcome outcome) override;
  Task<> conclude(core::Outcome outcome) override;

  // Until the first token: leaves a replica that has hung, and keeps the client's stream open. After it: moves a stream
  // off a replica that is drained.
  void look(Time now) override;

 private:
  [[nodiscard]] apis::Forwarding forwarding() const;
  Task<core::Outcome> attempt_in_span();
  Task<core::Outcome> send_and_relay();
  Task<std::optional<Miss>> send_with_extras(apis::Forwarding how);
  [[nodiscard]] bool is_resuming() const { return resumption_ && resumption_->has_begun(); }
  [[nodiscard]] bool was_called_off() const;
  core::Outcome note_miss(Miss miss);
  core::Outcome note_end(core::Outcome outcome, bool died = false);
  core::Outcome note_relayed(Result<std::string_view, Relay::Failure> result);
  void note_left();
  Task<> close_part();
  [[nodiscard]] Usage usage_so_far() const;
  [[nodiscard]] Task<std::unique_ptr<features::SaltMask>> error_mask() const;
  bool begin_relay();
  void fail_without_reply();
  Task<> fail_with_reply();
  void end_lease(core::Outcome outcome);
  Task<> break_off(net::Fault fault);

  // What is known of the attempt in progress.
  struct Course {
    std::optional<Miss> miss;
    unsigned status = 0;  // of the reply's head
    bool is_usable = true;
    std::optional<Result<std::string_view, Relay::Failure>> last_piece;  // once the relay has ended
    std::string_view expired_limit;
    bool replica_hangs = false;
    bool end_is_noted = false;
  };

  Request& request_;
  Placement& placement_;
  Upstream& upstream_;
  const bool is_repeatable_;
  Deadlines deadlines_{request_};
  features::KeepOpen keep_open_{request_};
  Course course_;
  std::string traceparent_;
  std::unique_ptr<features::Resumption> resumption_;  // these two are made when first needed
  std::unique_ptr<Split> split_;
  std::optional<Relay> relay_;
  Relay::Timing timing_;
  std::optional<Time> first_token_at_;  // of an earlier attempt
};

}  // namespace warmroute::pipeline
