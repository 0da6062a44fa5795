#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/call.hpp"
#include "proxy/closed_pools.hpp"
#include "proxy/turn.hpp"
#include "proxy/worker.hpp"
#include "runtime/lease.hpp"
#include "telemetry/request_record.hpp"

namespace warmroute::proxy {

// What the phases and features know of one request. What only one of them needs stays with that one.
struct Request {
  Request(Worker& its_worker, net::Replier& its_client) : worker(its_worker), client(its_client) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { client.on_hangup(nullptr); }

  [[nodiscard]] const config::Settings& settings() const { return *snapshot->settings; }
  [[nodiscard]] const config::Limits& limits() const { return settings().limits; }
  [[nodiscard]] std::string_view bytes() const { return body.bytes.view(); }  // padded

  // Whether more than routing depends on what the reply says, so that it must not be compressed.
  [[nodiscard]] bool reads_reply() const;

  // Once the snapshot and the tenant are known.
  void make_call();
  // For a call that the gateway makes on behalf of `outer`, in place of reading one.
  void derive_from(const Request& outer, net::Body its_body);
  // After a failure to find its model, with a newer directory under the same settings.
  void begin_again(std::shared_ptr<const runtime::Snapshot> latest);
  // Again after each change of model.
  void read_prompt();
  void drop_blocks() { prompt.blocks = std::vector<Block>(); }

  // Settles what the client will be told. Always false, so that a phase can return it.
  bool fail(wire::Problem why, telemetry::End end = telemetry::End::gateway);

  // The id is the one that the client will see: the replica's, else its own, else a new one.
  void identify(std::optional<std::string_view> from_replica = std::nullopt);
  void append_own_fields(std::string& lines, const net::Head* reply = nullptr);

  // From now on, a client that leaves ends every wait.
  void watch_client();
  void note_client_left();
  // Ends every wait too, because the gateway is stopping.
  void cut_off();

  Worker& worker;
  net::Replier& client;
  std::shared_ptr<const runtime::Snapshot> snapshot;
  const config::Tenant* tenant = nullptr;  // in the snapshot; null without tenants
  bool authenticated = false;              // by the gateway: as a tenant, by an access key or by a certificate
  bool is_delivered_once = false;          // since we do not know what it changes on a replica
  ClosedPools closed;
  Time started_at;
  net::Body body;
  std::unique_ptr<Call> call;
  Fingerprint prompt;
  Hash identity = 0;  // the same when a client sends it again, and whichever model it is given to
  std::string id;     // the lease points into it
  std::optional<runtime::Lease> lease;
  std::string labels;  // more lines for append_own_fields

  Turn turn;
  std::function<void()> interrupt;  // ends any other wait that is in progress
  bool client_left = false;
  bool is_cut_off = false;

  core::Outcome outcome = core::Outcome::cancelled;
  std::optional<std::string> own_answer;
  std::unique_ptr<wire::Problem> problem;  // apart, since few requests have one
  std::string error_code;
  telemetry::RequestRecord record;
  bool logged_elsewhere = false;  // by a request that was derived from it
};

}  // namespace warmroute::proxy
