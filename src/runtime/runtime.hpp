#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "net/byte_budget.hpp"
#include "runtime/crash_suspects.hpp"
#include "runtime/directory.hpp"
#include "runtime/list_rounds.hpp"
#include "runtime/owners.hpp"
#include "runtime/pool.hpp"
#include "runtime/tenant_caps.hpp"
#include "telemetry/access_log.hpp"
#include "telemetry/recorder.hpp"

namespace warmroute::runtime {

class ModelRouter;

// What a request goes by from its start to its end.
struct Snapshot {
  std::shared_ptr<const config::Settings> settings;
  std::shared_ptr<telemetry::AccessLog> access_log;  // may be null
  Directory directory;
  std::vector<std::shared_ptr<ModelRouter>> routers{};
};

// Counts of requests that belong to no replica.
struct GatewayCounts {
  std::uint64_t unreadable = 0;
  std::map<std::string, std::uint64_t> own_errors;                             // by our own code, so bounded
  std::map<std::pair<std::string, std::string_view>, std::uint64_t> cascades;  // by name and verdict, a literal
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

  void set_models(Pool& pool, const Backend& backend, const std::vector<wire::ModelEntry>& models);
  ListRounds& list_rounds() { return list_rounds_; }

  // For the Roster, one call at a time. Pools and replicas that the settings have dropped serve on until let_go().
  void configure(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log);
  void let_go();

  void set_reloads(Reloads reloads);
  [[nodiscard]] Reloads reloads() const;
  void set_sharing(std::optional<SharingStatus> status);
  [[nodiscard]] std::optional<SharingStatus> sharing() const;
  // Of the gateway as a whole: messages by code.
  [[nodiscard]] std::map<std::string, std::string> warnings() const;
  void set_stage(Stage stage) { stage_ = stage; }
  [[nodiscard]] Stage stage() const { return stage_; }

  [[nodiscard]] TenantCaps& tenant_caps() const { return *tenant_caps_; }
  Owners& owners() { return owners_; }
  CrashSuspects& crash_suspects() { return crash_suspects_; }
  net::ByteBudget& body_budget() { return body_budget_; }
  [[nodiscard]] telemetry::Recorder* recorder() const { return recorder_.get(); }  // may be null

  net::TlsContext& client_port_tls() { return client_port_tls_; }
  [[nodiscard]] const net::TlsContext& client_port_tls() const { return client_port_tls_; }

  void count_unreadable();
  void count_own_error(const std::string& code);
  void count_cascade(const std::string& name, std::string_view verdict);
  [[nodiscard]] GatewayCounts counts() const;

 private:
  void publish(Snapshot next, const std::vector<std::shared_ptr<Pool>>& pools);

  std::unique_ptr<telemetry::Recorder> recorder_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<Stage> stage_ = Stage::serving;
  Reloads reloads_;
  std::optional<SharingStatus> sharing_;
  GatewayCounts counts_;
  ListRounds list_rounds_;
  Owners owners_;
  CrashSuspects crash_suspects_;
  std::shared_ptr<TenantCaps> tenant_caps_ = std::make_shared<TenantCaps>();  // a pool may outlive the runtime
  net::TlsContext client_port_tls_{net::TlsRole::server};
  net::ByteBudget body_budget_{std::size_t{1} << 30U};
};

}  // namespace warmroute::runtime
