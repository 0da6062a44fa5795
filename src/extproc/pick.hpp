#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "extproc/channel.hpp"
#include "extproc/messages.hpp"
#include "extproc/reply_tap.hpp"
#include "extproc/worker.hpp"
#include "net/server_connection.hpp"
#include "proxy/call.hpp"
#include "runtime/lease.hpp"
#include "telemetry/request_record.hpp"

namespace warmroute::extproc {

inline constexpr std::string_view process_method = "/envoy.service.ext_proc.v3.ExternalProcessor/Process";

// One request that Envoy shows us, from its headers to its reply's last byte. It has the proxy's phases, but Envoy does
// the connecting. A phase that returns false has settled the outcome, and every outcome passes through finish, once.
class Pick {
 public:
  Pick(Worker& worker, Channel& channel);

  net::Task<> run();

 private:
  using Received = Result<pb::FromEnvoy, net::Fault>;

  // pick_request.cpp
  net::Task<bool> read_head();
  net::Task<bool> read_body();
  bool screen();
  void fingerprint();
  bool admit();
  proxy::Call::PoolChoice choose_pool();
  void edit_body(runtime::Pool& pool);
  net::Task<bool> wait_in_queue();
  net::Task<bool> find_destination();
  net::Task<bool> send_request();
  bool refuse_unread(net::Fault fault);

  // pick_reply.cpp
  net::Task<bool> read_reply_head();
  bool refuse_for_envoy(std::string_view details);
  void follow_envoy_to(std::string_view served);
  net::Task<> wrap_error();
  net::Task<> relay();
  void note_progress();
  net::Task<> break_off(wire::Problem problem);
  wire::Problem interruption(net::Fault fault);
  [[nodiscard]] Time stream_deadline() const;
  [[nodiscard]] std::string_view replica_name() const;

  // pick.cpp
  net::Task<Received> receive(Time deadline);
  net::Task<bool> send(std::string message);
  // In pieces of a size that Envoy takes.
  net::Task<bool> send_body(Side side, std::string_view data, bool last);
  bool fail(wire::Problem problem, telemetry::End end);
  bool envoy_left();
  bool out_of_order(std::string_view expected);
  net::Task<> finish();
  std::string last_words();
  void make_call();
  void append_own_fields(std::string& lines);
  void end_lease();
  void log();
  [[nodiscard]] const config::Settings& settings() const { return *snapshot_->settings; }
  [[nodiscard]] const config::Limits& limits() const { return settings().limits; }

  Worker& worker_;
  Channel& channel_;
  std::shared_ptr<const runtime::Snapshot> snapshot_;
  const config::Tenant* tenant_ = nullptr;  // in the snapshot; null without tenants
  Time started_at_ = Clock::now();
  Time first_byte_by_;
  net::Head request_;
  net::Body body_;
  bool has_body_ = false;
  bool has_trailers_ = false;
  bool hides_usage_ = false;  // we asked for it, and the client did not
  std::optional<std::vector<std::string>> subset_hint_;
  std::unique_ptr<proxy::Call> call_;
  Fingerprint prompt_;
  runtime::Pool* pool_ = nullptr;  // in the snapshot
  std::string request_id_;         // the lease points into it
  std::optional<runtime::Lease> lease_;
  std::string destination_;
  net::Head reply_;
  bool reply_has_body_ = false;
  std::optional<ReplyTap> tap_;
  core::Outcome outcome_ = core::Outcome::cancelled;
  std::optional<std::string> own_answer_;
  std::optional<wire::Problem> problem_;  // to be told in an immediate reply
  std::string error_code_;
  telemetry::RequestRecord record_;
};

}  // namespace warmroute::extproc
