#pragma once

#include <functional>
#include <memory>
#include <string>

#include "pipeline/http_upstream.hpp"
#include "pipeline/no_client.hpp"

namespace warmroute::pipeline {

// The attempts at a split request's prompt, on prefill replicas. It is shared, since its reply may end after the
// client's has.
class PrefillLeg {
 public:
  // Null if no prefill replica can take it.
  static std::shared_ptr<PrefillLeg> place(Request& outer);
  explicit PrefillLeg(Request& outer);

  [[nodiscard]] const std::shared_ptr<const pool::Backend>& backend() const { return request_.lease().backend(); }
  [[nodiscard]] const core::Grant& grant() const { return request_.lease().grant(); }

  // Sends the outer request with these members and header lines, and reads the whole reply.
  Task<> run(std::vector<prompt::Member> members, std::string fields, apis::Forwarding how, Time deadline);
  // These three are of the last run, once it has ended.
  [[nodiscard]] std::optional<core::Outcome> outcome() const { return outcome_; }
  [[nodiscard]] const std::string& reply() const { return reply_; }
  [[nodiscard]] std::optional<std::uint32_t> cached_tokens() const { return usage_.cached_tokens; }
  // What the client is told if the request can do without no prefill.
  [[nodiscard]] wire::Problem problem(std::vector<std::string> peer_names) const;
  [[nodiscard]] bool is_barred() const { return request_.report.problem != nullptr; }

  // After a failed run. False if no other replica is left for it.
  bool move_on();
  // After a run that no other follows.
  void settle();
  // For a leg that a sidecar sends, and of whose reply we see nothing.
  void finish_unseen();
  // Leaves a replica that has hung.
  void look(Time now);
  // Closes the connection, which is how an engine learns to stop and to free its blocks.
  void abandon();

  std::function<void()> on_end;  // of a run

 private:
  Task<core::Outcome> exchange(const apis::Forwarding& how, Time deadline);

  std::shared_ptr<Worker> worker_;  // null behind Envoy, where no leg outlives its request
  NoClient client_;
  Request request_;
  HttpUpstream upstream_{request_};
  std::optional<core::Outcome> outcome_;
  Miss miss_{};
  unsigned status_ = 0;
  std::string reply_;
  Usage usage_;
  bool replica_hangs_ = false;
  bool has_moved_ = false;     // since the last run
  const bool awaits_decoder_;  // for memory there, so its time says little of this replica
};

}  // namespace warmroute::pipeline
