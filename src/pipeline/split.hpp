#pragma once

#include <memory>
#include <optional>
#include <string>

#include "pipeline/handshake.hpp"
#include "pipeline/prefill_leg.hpp"

namespace warmroute::pipeline {

// Sends a request's attempts in a pool whose replicas hand KV cache to each other. As each grant says, the prompt goes
// to a prefill replica too, a prefix is pulled, or the request goes as it is.
class Split final : public ReplyRewriter {
 public:
  Split(Request& request, Upstream& upstream) : request_(request), upstream_(upstream) {}
  Split(const Split&) = delete;
  Split& operator=(const Split&) = delete;
  ~Split() override;

  // In place of the upstream's own.
  Task<std::optional<Miss>> send(apis::Forwarding how, Time deadline);
  void look(Time now);
  void interrupt();

  // The attempt has ended for want of its prefill, and through no fault of its own replica.
  [[nodiscard]] bool lacks_prefill() const { return lacks_prefill_; }
  [[nodiscard]] wire::Problem problem() const;
  // The hosts and engines that the attempt's replica has been told of.
  [[nodiscard]] const std::vector<std::string>& peer_names() const { return peer_names_; }
  // After an attempt that did no work: whether the same replica should get the request again.
  bool repeats(core::Outcome outcome);

  std::string_view pass_events(std::string_view events, bool last) override;
  std::string_view pass_body(std::string_view body) override;

 private:
  Task<> get_prefill(apis::Forwarding how, Time deadline);
  Task<bool> read_handover();
  Task<std::optional<wire::Connector>> ask_for_mooncake();
  void watch_prefill();
  bool move_prefill();
  void forget_other_pool();
  void note_peers(std::span<const prompt::Member> members);
  void drop_leg();
  void release_blocks();
  void ask_sidecar();
  void note_reply();
  Task<> ask_to_pull();
  [[nodiscard]] std::optional<std::uint32_t> true_cached_tokens() const;

  Request& request_;
  Upstream& upstream_;
  std::shared_ptr<PrefillLeg> leg_;
  std::optional<Handshake> shake_;  // of a prefill that has been sent, and that no decode replica has been told of
  std::optional<wire::Problem> failure_;  // of the last prefill
  std::shared_ptr<const pool::Backend> last_decoder_;
  std::pair<const pool::Pool*, std::string> serves_;  // the last attempt's pool and model
  std::vector<std::string> peer_names_;
  Time gives_up_at_ = never;  // on a decode replica whose prefill was refused
  std::string fields_;
  std::string passed_;
  bool is_split_ = false;  // the attempt in progress
  bool is_in_rooms_ = false;
  bool is_pulling_ = false;
  bool lacks_prefill_ = false;
  bool goes_alone_ = false;  // from now on
  bool awaits_sidecar_ = false;
};

}  // namespace warmroute::pipeline
