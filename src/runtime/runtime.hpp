#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/task.hpp"
#include "config/settings.hpp"
#include "net/byte_budget.hpp"
#include "pool/pool.hpp"
#include "pool/status.hpp"
#include "runtime/aliases.hpp"
#include "runtime/capture.hpp"
#include "runtime/cors_answers.hpp"
#include "runtime/crash_suspects.hpp"
#include "runtime/directory.hpp"
#include "runtime/list_rounds.hpp"
#include "runtime/owners.hpp"
#include "runtime/tenant_caps.hpp"
#include "runtime/troubles.hpp"
#include "telemetry/access_log.hpp"
#include "telemetry/recorder.hpp"

namespace warmroute::telemetry {
class Tracer;
}

namespace warmroute::runtime {

class ModelRouter;

// What a request goes by from its start to its end.
struct Snapshot {
  // Null for a pool that a reload has dropped.
  [[nodiscard]] const config::Pool* settings_of(const pool::Pool& pool) const;

  std::shared_ptr<const config::Settings> settings;
  std::shared_ptr<telemetry::AccessLog> access_log;  // may be null
  Directory directory;
  std::vector<std::shared_ptr<ModelRouter>> routers{};
  Aliases aliases{};
};

// Counts of requests that belong to no replica.
struct GatewayCounts {
  std::uint64_t unreadable = 0;
  std::uint64_t resumed = 0;
  std::map<std::string, std::uint64_t> own_errors;                             // by our own code, so bounded
  std::map<std::pair<std::string, std::string_view>, std::uint64_t> cascades;  // by name and verdict, a literal
  std::map<std::string_view, observe::Histogram> loop_lags;                    // by the kind of loop, a literal
};

struct SharingStatus {
  bool connected = false;
  bool caught_up = false;
  bool warms = false;
  std::uint32_t gateways = 1;
  Duration lag{};  // of the last batch that was heard
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t lost_events = 0;
  std::uint64_t unreadable_batches = 0;
  std::map<std::string, std::string> warnings;
};

// What reloads have come to.
struct Reloads {
  std::uint64_t applied = 0;
  std::uint64_t refused = 0;
  std::map<std::string, std::string> warnings;  // messages by code
};

// A gateway that is replaced stays ready, since its ports are served on.
enum class Stage : std::uint8_t { serving, stopping, replaced };

// All state that the gateway's threads share.
class Runtime {
 public:
  Runtime(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log,
          std::unique_ptr<telemetry::Recorder> recorder);

  [[nodiscard]] std::shared_ptr<const Snapshot> snapshot() const;
  // Changes whenever the snapshot does, so that workers can keep theirs without taking the lock.
  [[nodiscard]] std::uint64_t version() const { return version_.load(std::memory_order_acquire); }

  // On the control loop. It ends once the snapshot has the lists set so far, which in a burst are published together.
  Task<> publish_models();
  void set_models(pool::Pool& pool, const pool::Backend& backend, const pool::ModelList& models);
  [[nodiscard]] bool has_unpublished_lists() const { return lists_published_ < lists_set_; }
  ListRounds& list_rounds() { return list_rounds_; }

  // For the Roster, one call at a time. Pools and replicas that the settings have dropped serve on until
  // remove_dropped().
  void configure(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log);
  void remove_dropped();

  void set_reloads(Reloads reloads);
  [[nodiscard]] Reloads reloads() const;
  void set_sharing(std::optional<SharingStatus> status);
  [[nodiscard]] std::optional<SharingStatus> sharing() const;
  // It is logged when it begins. An empty message ends it.
  void set_warning(const std::string& code, const std::string& message);
  // Of the gateway as a whole: messages by code.
  [[nodiscard]] std::map<std::string, std::string> warnings() const;
  void set_stage(Stage stage) { stage_ = stage; }
  [[nodiscard]] Stage stage() const { return stage_; }

  [[nodiscard]] TenantCaps& tenant_caps() const { return *tenant_caps_; }
  Owners& owners() { return owners_; }
  AliasHistory& alias_history() { return alias_history_; }
  [[nodiscard]] const AliasHistory& alias_history() const { return alias_history_; }
  Troubles& troubles() { return troubles_; }
  [[nodiscard]] const Troubles& troubles() const { return troubles_; }
  Capture& capture() { return capture_; }
  CorsAnswers& cors_answers() { return cors_answers_; }
  // Before the first request.
  void trace_to(std::shared_ptr<telemetry::Tracer> tracer) { tracer_ = std::move(tracer); }
  [[nodiscard]] telemetry::Tracer* tracer() const { return tracer_.get(); }  // null while tracing is off
  CrashSuspects& crash_suspects() { return crash_suspects_; }
  net::ByteBudget& body_budget() { return body_budget_; }
  // The part of it that streams may keep, in case they must be resumed.
  net::ByteBudget& resume_budget() { return resume_budget_; }
  [[nodiscard]] telemetry::Recorder* recorder() const { return recorder_.get(); }  // may be null

  net::TlsContext& client_port_tls() { return client_port_tls_; }
  [[nodiscard]] const net::TlsContext& client_port_tls() const { return client_port_tls_; }
  net::TlsContext& admin_port_tls() { return admin_port_tls_; }

  void count_unreadable();
  void count_resumed();
  void count_own_error(const std::string& code);
  void count_cascade(const std::string& name, std::string_view verdict);
  // On a loop, for ever: counts how late it is to wake.
  Task<> watch_lag(std::string_view kind);
  [[nodiscard]] GatewayCounts counts() const;

 private:
  void publish(Snapshot next, const std::vector<std::shared_ptr<pool::Pool>>& pools);

  std::unique_ptr<telemetry::Recorder> recorder_;
  std::mutex publishing_;  // taken before the next, and for longer
  mutable std::mutex mutex_;
  std::atomic<std::uint64_t> lists_set_ = 0;
  std::atomic<std::uint64_t> lists_published_ = 0;
  Time next_lists_at_;  // only for the control loop
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<Stage> stage_ = Stage::serving;
  Reloads reloads_;
  std::map<std::string, std::string> warnings_;
  std::optional<SharingStatus> sharing_;
  GatewayCounts counts_;
  ListRounds list_rounds_;
  Owners owners_;
  AliasHistory alias_history_;
  CorsAnswers cors_answers_;
  Troubles troubles_;
  Capture capture_;
  std::shared_ptr<telemetry::Tracer> tracer_;
  CrashSuspects crash_suspects_;
  std::shared_ptr<TenantCaps> tenant_caps_ = std::make_shared<TenantCaps>();  // a pool may outlive the runtime
  net::TlsContext client_port_tls_{net::TlsRole::server};
  net::TlsContext admin_port_tls_{net::TlsRole::server};
  net::ByteBudget resume_budget_{0};
  net::ByteBudget body_budget_{std::size_t{1} << 30U};
};

}  // namespace warmroute::runtime
