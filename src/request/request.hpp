#pragma once

#include <memory>
#include <optional>
#include <string>

#include "apis/call.hpp"
#include "request/attempt.hpp"
#include "request/body.hpp"
#include "request/waits.hpp"
#include "request/worker.hpp"
#include "telemetry/request_record.hpp"
#include "wire/otlp.hpp"

namespace warmroute {

// What the client and the logs are told of a request.
struct Report {
  std::string id;      // the lease points into it
  std::string labels;  // more header lines of ours
  core::Outcome outcome = core::Outcome::cancelled;
  std::optional<std::string> own_answer;
  std::unique_ptr<wire::Problem> problem;  // apart, since few requests have one
  std::string error_code;
  std::vector<runtime::EndedAttempt> failed_attempts;
  telemetry::RequestRecord record;
  bool logged_elsewhere = false;  // by a request that was derived from it
};

// What the pipeline and the features know of one request. What only one of them needs stays with that one.
struct Request {
  Request(Worker& its_worker, net::Replier& its_client) : worker(its_worker), client(its_client) {}
  // For a call that the gateway makes on behalf of `outer`.
  Request(const Request& outer, net::Replier& its_client, Body its_body);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { client.on_hangup(nullptr); }

  [[nodiscard]] const config::Settings& settings() const { return *snapshot->settings; }
  [[nodiscard]] const config::Limits& limits() const { return settings().limits; }
  // Once there is one.
  [[nodiscard]] pool::Lease& lease() { return *attempt.lease; }
  [[nodiscard]] const pool::Lease& lease() const { return *attempt.lease; }

  // Again whenever the snapshot changes.
  void make_call();
  // Settles what the client will be told. Always false, so that a step can return it.
  bool fail(wire::Problem why, telemetry::End end = telemetry::End::gateway);
  // The id is the one that the client will see: the replica's, else its own, else a new one.
  void identify(std::optional<std::string_view> from_replica = std::nullopt);

  // For this attempt alone. False if the body is no object, or repeats one of the keys.
  Task<bool> set_members(std::vector<prompt::Member> members);

  // From now on, a client that leaves ends every wait.
  void watch_client();
  void note_client_left();
  // Ends every wait too, because the gateway is stopping.
  void cut_off();

  Worker& worker;
  net::Replier& client;
  std::shared_ptr<const runtime::Snapshot> snapshot;
  apis::Caller caller;
  std::unique_ptr<apis::Call> call;
  Time started_at;
  Body body;
  Fingerprint prompt;
  Hash identity = 0;                   // the same when a client sends it again, and whichever model it is given to
  std::optional<wire::SpanIds> trace;  // of its span, if it is sampled
  bool is_derived = false;
  Report report;
  Attempt attempt;
  Waits waits;
};

// What the pipeline lets a feature do with its request.
class Placer {
 public:
  virtual ~Placer() = default;
  // Again after each change to the body's edits.
  virtual Task<> read_prompt() = 0;
  // Nothing if the request now has an attempt there, whose lease may be waiting.
  virtual Task<std::optional<core::Refusal>> try_pool(pool::Pool& pool) = 0;
};

// What else may serve a request that its model has failed.
class Fallback {
 public:
  virtual ~Fallback() = default;
  [[nodiscard]] virtual bool has_next() const = 0;
  // True if the request has a new attempt.
  virtual Task<bool> place_next() = 0;
};

// Takes a derived request through the pipeline. Without a pool, its model chooses one.
using ServeDerived = Task<> (*)(Request& request, pool::Pool* pool);

}  // namespace warmroute
