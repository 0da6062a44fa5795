#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "prompt/usage_option.hpp"
#include "proxy/worker.hpp"
#include "runtime/lease.hpp"
#include "telemetry/request_record.hpp"
#include "wire/error_body.hpp"

namespace warmroute::proxy {

// One request's way through the gateway: read, fingerprint, admit, connect, relay, finish. A phase that returns false
// has settled the outcome, and every outcome passes through finish, once.
class Exchange {
 public:
  Exchange(Worker& worker, net::ServerConnection& client) : worker_(worker), client_(client) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() { client_.on_hangup(nullptr); }

  net::Task<> run();

 private:
  net::Task<bool> read();
  bool answer_locally();
  void fingerprint();
  bool admit();
  net::Task<bool> connect();
  net::Task<> relay();
  net::Task<> finish();

  // Why no reply began, and what that says of the replica.
  struct Miss {
    net::Fault fault;
    core::Outcome outcome;
  };

  void read_prompt();
  std::optional<core::Refusal> admit_to(runtime::Pool& pool);
  void ask_for_usage();
  net::Task<std::optional<Miss>> attempt();
  bool move_to_next_pool();
  void client_left();
  bool fail(wire::Problem problem, telemetry::End end);
  void append_own_fields(std::string& lines, const net::Head* reply);
  void log();

  Worker& worker_;
  net::ServerConnection& client_;
  std::shared_ptr<const runtime::Snapshot> snapshot_;
  Time started_at_;
  Time first_byte_by_;
  net::Body body_;
  std::optional<prompt::Splice> unask_for_usage_;  // restores the client's body, if we changed it
  prompt::Api api_ = prompt::Api::other;
  Fingerprint prompt_;
  std::optional<runtime::Lease> lease_;
  std::vector<const runtime::Pool*> unreachable_pools_;
  net::Origin::Connection upstream_;
  core::Outcome outcome_ = core::Outcome::cancelled;
  bool client_left_ = false;
  std::optional<std::string> own_reply_;  // with record_.status
  std::string request_id_;
  std::string error_code_;
  telemetry::RequestRecord record_;
};

}  // namespace warmroute::proxy
