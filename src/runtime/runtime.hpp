#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "net/byte_budget.hpp"
#include "runtime/directory.hpp"
#include "runtime/pool.hpp"
#include "telemetry/access_log.hpp"
#include "telemetry/recorder.hpp"

namespace warmroute::runtime {

// What a request goes by from its start to its end.
struct Snapshot {
  std::shared_ptr<const config::Settings> settings;
  std::shared_ptr<telemetry::AccessLog> access_log;  // may be null
  Directory directory;
};

// Counts of requests that belong to no replica.
struct GatewayCounts {
  std::uint64_t unreadable = 0;
  std::map<std::string, std::uint64_t> own_errors;  // by our own code, so bounded
};

// All state that the gateway's threads share.
class Runtime {
 public:
  Runtime(config::Settings settings, std::shared_ptr<telemetry::AccessLog> access_log,
          std::unique_ptr<telemetry::Recorder> recorder);

  [[nodiscard]] std::shared_ptr<const Snapshot> snapshot() const;
  // Changes whenever the snapshot does, so that workers can keep theirs without taking the lock.
  [[nodiscard]] std::uint64_t version() const { return version_.load(std::memory_order_acquire); }

  void set_models(Pool& pool, const Backend& backend, std::vector<wire::ModelEntry> models);

  net::ByteBudget& body_budget() { return body_budget_; }
  [[nodiscard]] telemetry::Recorder* recorder() const { return recorder_.get(); }  // may be null

  net::TlsContext& client_port_tls() { return client_port_tls_; }
  [[nodiscard]] const net::TlsContext& client_port_tls() const { return client_port_tls_; }

  void count_unreadable();
  void count_own_error(const std::string& code);
  [[nodiscard]] GatewayCounts counts() const;

 private:
  void publish(Snapshot next, const std::vector<std::shared_ptr<Pool>>& pools);

  std::unique_ptr<telemetry::Recorder> recorder_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<std::uint64_t> version_ = 0;
  std::map<const Backend*, std::vector<wire::ModelEntry>> listings_;
  GatewayCounts counts_;
  net::TlsContext client_port_tls_{net::TlsRole::server};
  net::ByteBudget body_budget_{std::size_t{1} << 30U};
};

}  // namespace warmroute::runtime
