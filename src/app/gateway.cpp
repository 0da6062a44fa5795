#include "app/gateway.hpp"

#include <sched.h>

#include <algorithm>
#include <future>
#include <optional>

#include "admin/admin.hpp"
#include "proxy/front.hpp"
#include "telemetry/log.hpp"
#include "watch/replica_watch.hpp"
#include "watch/tls_watch.hpp"

namespace warmroute::app {
namespace {

constexpr Duration first_look_time = 1s;
// One thread relays tens of thousands of events a second, and a container's quota may be far below its host's cores.
constexpr int default_threads_max = 4;

std::uint32_t default_threads() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<std::uint32_t>(std::clamp(CPU_COUNT(&cores), 1, default_threads_max));
}

void start_watches(runtime::Runtime& runtime, net::Loop& loop) {
  std::future<void> all_looked;
  {
    // The future becomes ready as the last watch drops its share of the promise.
    const auto first_look = std::make_shared<std::promise<void>>();
    all_looked = first_look->get_future();
    const auto snapshot = runtime.snapshot();
    for (const auto& pool : snapshot->directory.pools()) {
      for (const auto& backend : pool->backends()) {
        loop.spawn(watch::watch_health(runtime, pool, backend, first_look));
        loop.spawn(watch::watch_metrics(pool, backend, first_look));
      }
    }
  }
  all_looked.wait_for(first_look_time);
}

}  // namespace

// Destroyed from the bottom up, so the threads end before the state that they use.
struct Gateway::Parts {
  HostPort listen_address;
  HostPort admin_address;
  std::optional<runtime::Runtime> runtime;
  net::Loop control{"control"};
  std::optional<proxy::Front> front;
};

Result<Gateway> Gateway::start(config::Settings settings) {
  telemetry::start_log(static_cast<telemetry::Level>(settings.log_level));
  auto clients = net::listen(settings.listen);
  if (!clients) return Error{clients.error().message + " (--listen)"};
  auto admin = net::listen(settings.admin);
  if (!admin) return Error{admin.error().message + " (--admin)"};
  Result<std::shared_ptr<telemetry::AccessLog>> access_log;
  if (!settings.access_log.empty()) access_log = telemetry::AccessLog::open(settings.access_log);
  if (!access_log) return access_log.error();
  Result<std::unique_ptr<telemetry::Recorder>> recorder;
  if (!settings.record.empty()) recorder = telemetry::Recorder::open(settings.record);
  if (!recorder) return recorder.error();

  const std::uint32_t threads = settings.threads == 0 ? default_threads() : settings.threads;
  auto parts = std::make_unique<Parts>();
  parts->listen_address = clients->address;
  parts->admin_address = admin->address;
  runtime::Runtime& runtime = parts->runtime.emplace(std::move(settings), std::move(*access_log), std::move(*recorder));
  const TlsSettings tls = runtime.snapshot()->settings->tls;
  if (!tls.cert_file.empty()) {
    if (const auto loaded = runtime.client_port_tls().refresh(tls); !loaded) return loaded.error();
  }
  parts->control.spawn(watch::watch_tls_files(runtime));
  start_watches(runtime, parts->control);
  parts->front.emplace(runtime, std::move(*clients), threads);
  parts->control.spawn(admin::serve(runtime, std::move(*admin)));
  telemetry::log(telemetry::Level::info,
                 "serving on {}://{}/v1 with {} worker thread{}; status at http://{}/api/status",
                 tls.cert_file.empty() ? "http" : "https", to_string(parts->listen_address), threads,
                 threads == 1 ? "" : "s", to_string(parts->admin_address));
  return Gateway(std::move(parts));
}

Gateway::Gateway(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Gateway::Gateway(Gateway&&) noexcept = default;
Gateway& Gateway::operator=(Gateway&&) noexcept = default;
Gateway::~Gateway() = default;

const HostPort& Gateway::listen_address() const { return parts_->listen_address; }
const HostPort& Gateway::admin_address() const { return parts_->admin_address; }

}  // namespace warmroute::app
