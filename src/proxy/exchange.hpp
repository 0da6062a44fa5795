#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/loop.hpp"
#include "proxy/body_edits.hpp"
#include "proxy/call.hpp"
#include "proxy/fields.hpp"
#include "proxy/relay.hpp"
#include "proxy/routers/model_choice.hpp"
#include "proxy/worker.hpp"
#include "runtime/lease.hpp"
#include "telemetry/request_record.hpp"
#include "wire/error_body.hpp"

namespace warmroute::proxy {

// One request's way through the gateway: read, fingerprint, admit, connect, relay, finish. A phase that returns false
// has settled the outcome, and every outcome passes through finish, once.
class Exchange final : public Watched {
 public:
  Exchange(Worker& worker, net::Replier& client) : worker_(worker), client_(client) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() override { client_.on_hangup(nullptr); }

  // `connection` is the client.
  net::Task<> run(net::ServerConnection& connection);
  void look(Time now) override;
  // Ends the request with an error, because the gateway is stopping.
  void cut_off();

  // For a SharedCall, whose request has been read and given a pool.
  net::Task<> run_shared(std::shared_ptr<const runtime::Snapshot> snapshot, runtime::Pool& pool, net::Body& body,
                         Time started_at, const config::Tenant* tenant);
  // Whether the reply so far may be given to others later.
  [[nodiscard]] bool reply_is_sound() const;

 private:
  friend class Cascade;

  net::Task<bool> read(net::ServerConnection& connection);
  bool answer_locally();
  void fingerprint();
  bool admit();
  net::Task<> forward();
  std::function<void()> new_turn();
  net::Task<bool> wait_in_queue();
  net::Task<bool> connect();
  net::Task<bool> relay();
  net::Task<> finish();

  // In place of admit and forward: see repeats/.
  bool join_repeats(runtime::Pool& pool);
  net::Task<> follow();
  void begin_repeat(const runtime::SharedAnswer::Head& head);
  void end_repeat(const runtime::SharedAnswer::Piece& last);

  // See tenants/.
  bool screen_for_tenant();
  void withhold_salt_from(const runtime::Pool& pool);
  // In place of admit, for a request that names a router: see routers/.
  [[nodiscard]] bool names_router() const {
    return !snapshot_->routers.empty() && prompt_.model.starts_with(config::router_prefix);
  }
  net::Task<bool> admit_by_router();
  std::optional<wire::Problem> gather_offers(std::string_view pinned, std::uint32_t output_tokens);
  std::optional<wire::Problem> take_next_offer();
  bool set_model(std::string_view model);
  bool fall_back(core::Outcome outcome);

  // Why no reply began, and what that says of the replica.
  struct Miss {
    net::Fault fault;
    core::Outcome outcome;
  };

  void make_call();
  void read_prompt();
  bool within_cap();
  std::optional<core::Refusal> admit_to(runtime::Pool& pool);
  void ask_for_usage();
  [[nodiscard]] Forwarding forwarding() const;
  net::Task<std::optional<Miss>> attempt();
  bool retry(core::Outcome outcome);
  bool recover(Miss miss);
  bool move_to_next_pool();
  void begin_reply();
  bool begin_relay();
  [[nodiscard]] Time hold_deadline() const;
  void record_reply(bool whole);
  [[nodiscard]] Relay::Timing reply_timing() const;
  [[nodiscard]] Time head_deadline() const { return std::min(first_byte_by_, reply_timing().end_by); }
  [[nodiscard]] std::string_view expired_limit() const;
  void start_first_byte_clock(Time now);
  [[nodiscard]] bool may_open_stream_itself() const;
  void keep_open();
  net::Task<> fail_with_reply();
  [[nodiscard]] const config::Limits& limits() const { return snapshot_->settings->limits; }
  net::Task<> tell_problem();
  void client_left();
  bool fail(wire::Problem problem, telemetry::End end);
  void identify(std::optional<std::string_view> from_replica);
  void append_own_fields(std::string& lines, const net::Head* reply);
  void log();

  Worker& worker_;
  net::Replier& client_;
  std::shared_ptr<const runtime::Snapshot> snapshot_;
  const config::Tenant* tenant_ = nullptr;  // in the snapshot; null without tenants
  Time started_at_;
  Time first_byte_by_;
  Time attempted_at_;
  Time commented_at_;
  net::Body body_;
  BodyEdits edits_;
  bool hides_usage_ = false;  // we asked for it, and the client did not
  std::unique_ptr<Call> call_;
  Fingerprint prompt_;
  std::string request_id_;  // the lease points into it
  std::optional<runtime::Lease> lease_;
  std::vector<const runtime::Pool*> unreachable_pools_;
  std::shared_ptr<net::Event> turn_;  // set when the wait in the queue is over, or a shared answer has grown
  net::Origin::Connection upstream_;
  std::optional<Relay> relay_;
  std::unique_ptr<ModelChoice> choice_;
  std::unique_ptr<runtime::SharedAnswer::Reader> repeat_;
  Exchange* inner_ = nullptr;      // the call that its Cascade is making
  bool logged_elsewhere_ = false;  // by the SharedCall or the Cascade that it began
  bool resent_ = false;            // the free resend after a stale connection is spent
  bool replica_hangs_ = false;
  core::Outcome outcome_ = core::Outcome::cancelled;
  bool client_left_ = false;
  bool cut_off_ = false;
  std::optional<std::string> own_answer_;
  std::unique_ptr<wire::Problem> problem_;  // apart, since few requests have one
  std::string error_code_;
  telemetry::RequestRecord record_;
};

}  // namespace warmroute::proxy
