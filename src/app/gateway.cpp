#include "app/gateway.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <future>
#include <optional>
#include <random>
#include <sstream>

#include "admin/admin.hpp"
#include "app/keeper.hpp"
#include "app/state_file.hpp"
#include "config/carry_over.hpp"
#include "config/conflicts.hpp"
#include "telemetry/log.hpp"
#include "watch/discovery/discovery.hpp"
#include "watch/keep_warm.hpp"
#include "watch/list_refresh.hpp"
#include "watch/replica_watch.hpp"
#include "watch/sharing/link.hpp"
#include "watch/sharing/record_link.hpp"
#include "watch/tls_watch.hpp"
#include "watch/tracing/trace_export.hpp"
#include "watch/upkeep.hpp"

namespace warmroute::app {
namespace {

constexpr Duration first_look_time = 1s;
constexpr Duration first_answer_time = 5s;
// One thread relays tens of thousands of events a second, and a container's quota may be far below its host's cores.
constexpr int default_threads_max = 4;

std::uint32_t default_threads() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<std::uint32_t>(std::clamp(CPU_COUNT(&cores), 1, default_threads_max));
}

void await_first_look(Duration patience, const std::function<void(const watch::FirstLook&)>& start_watches) {
  std::future<void> all_looked;
  {
    // The future becomes ready as the last watch drops its share of the promise.
    const auto first_look = std::make_shared<std::promise<void>>();
    all_looked = first_look->get_future();
    start_watches(first_look);
  }
  all_looked.wait_for(patience);
}

void await_sources(watch::Discovery& discovery) {
  await_first_look(first_answer_time, [&](const auto& first_look) { discovery.follow_settings(first_look); });
}

void await_probes(runtime::Roster& roster) {
  await_first_look(first_look_time, [&](const auto& first_look) { roster.watch_newcomers(first_look); });
  roster.remove_dropped();
}

runtime::Roster::StartWatches watches_on(net::Loop& loop, runtime::Runtime& runtime) {
  return [&loop, &runtime](const auto& pool, const auto& backend, const auto& first_look) {
    loop.spawn(watch::watch_health(runtime, pool, backend, first_look));
    loop.spawn(watch::watch_metrics(runtime, pool, backend, first_look));
    if (!backend->kv_events.empty()) loop.spawn(watch::watch_kv_events(pool, backend));
  };
}

Result<std::shared_ptr<telemetry::AccessLog>> reopened(std::shared_ptr<telemetry::AccessLog> log,
                                                       const std::string& path) {
  if (path.empty()) return std::shared_ptr<telemetry::AccessLog>();
  if (!log) return telemetry::AccessLog::open(path);
  if (const auto opened = log->reopen(path); !opened) return opened.error();
  return log;
}

Result<> load_certificate(net::TlsContext& context, const TlsSettings& tls) {
  return tls.cert_file.empty() ? Result<>() : context.refresh(tls);
}

std::string new_run_name() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}", entropy(), entropy());
}

template <class Link>
void follow_shared_state(std::optional<Link>& link, runtime::Runtime& runtime, auto&... more) {
  const config::SharedState wanted = runtime.snapshot()->settings->shared_state;
  if (link && link->settings() != wanted) link.reset();
  if (!link && wanted.enabled()) link.emplace(runtime, more...);
}

void log_refusal(const Error& error) {
  std::istringstream lines(error.message);
  for (std::string line; std::getline(lines, line);) {
    telemetry::log(telemetry::Level::error, "reload refused, so nothing has changed: {}", line);
  }
}

}  // namespace

// Destroyed from the bottom up, so the threads end before the state that they use.
struct Gateway::Parts {
  HostPort listen_address;
  HostPort admin_address;
  std::shared_ptr<net::Shutter> admin_shutter;
  std::optional<runtime::Runtime> runtime;
  std::optional<watch::TraceExport> traces;
  std::optional<runtime::Roster> roster;
  std::optional<runtime::Kept> kept;
  std::optional<watch::RecordLink> record_link;
  std::optional<watch::Link> link;
  net::Loop control{"control"};
  std::optional<watch::Discovery> discovery;
  std::optional<Keeper> keeper;
  std::optional<http::Port> front;
};

Result<Gateway> Gateway::start(config::Settings settings) {
  auto ports = open_ports(settings);
  if (!ports) return ports.error();
  return start(std::move(settings), std::move(*ports));
}

Result<Gateway> Gateway::start(config::Settings settings, Ports ports) {
  telemetry::start_log(static_cast<telemetry::Level>(settings.log_level));
  for (const auto& line : settings.advice) telemetry::log_line(telemetry::Level::warning, line);
  if (const auto known = config::check_api_server(settings); !known) return known.error();
  auto access_log = reopened(nullptr, settings.access_log);
  if (!access_log) return access_log.error();
  Result<std::unique_ptr<telemetry::Recorder>> recorder;
  if (!settings.record.empty()) recorder = telemetry::Recorder::open(settings.record);
  if (!recorder) return recorder.error();

  const std::uint32_t threads = settings.threads == 0 ? default_threads() : settings.threads;
  auto parts = std::make_unique<Parts>();
  parts->listen_address = ports.clients.address;
  parts->admin_address = ports.admin.address;
  parts->admin_shutter = ports.admin.shutter;
  runtime::Runtime& runtime = parts->runtime.emplace(std::move(settings), std::move(*access_log), std::move(*recorder));
  const TlsSettings tls = runtime.snapshot()->settings->tls;
  if (const auto loaded = load_certificate(runtime.client_port_tls(), tls); !loaded) return loaded.error();
  const TlsSettings admin_tls = runtime.snapshot()->settings->admin_tls;
  if (const auto loaded = load_certificate(runtime.admin_port_tls(), admin_tls); !loaded) return loaded.error();
  parts->traces.emplace(runtime);
  parts->control.spawn(watch::watch_tls_files(runtime));
  runtime::Roster& roster = parts->roster.emplace(runtime, watches_on(parts->control, runtime));
  await_sources(parts->discovery.emplace(runtime, roster));
  runtime::Kept& kept = parts->kept.emplace(runtime, roster, new_run_name());
  follow_shared_state(parts->record_link, runtime, kept.records);
  parts->keeper.emplace(runtime, kept);
  restore_state(runtime);  // once the replicas are known, and before a probe can show that one has restarted
  await_probes(roster);
  follow_shared_state(parts->link, runtime);
  parts->control.spawn(watch::keep_warm(runtime));
  parts->control.spawn(runtime.watch_lag("control"));
  parts->control.spawn(watch::keep_up(runtime));
  parts->control.spawn(watch::refresh_lists(runtime));
  parts->front.emplace(runtime, std::move(ports.clients), threads);
  parts->control.spawn(admin::serve(runtime, roster, kept, std::move(ports.admin)));
  telemetry::log(telemetry::Level::info, "serving on {}://{}/v1 with {} worker thread{}; dashboard at {}://{}/",
                 tls.cert_file.empty() ? "http" : "https", to_string(parts->listen_address), threads,
                 threads == 1 ? "" : "s", admin_tls.cert_file.empty() ? "http" : "https",
                 to_string(parts->admin_address));
  return Gateway(std::move(parts));
}

void Gateway::reload(Result<config::Settings> loaded) {
  runtime::Runtime& runtime = *parts_->runtime;
  const auto before = runtime.snapshot();
  const auto pending = loaded ? config::keep_until_restart(*before->settings, *loaded) : std::vector<std::string>();
  const auto applied = loaded ? apply(std::move(*loaded)) : Result<>(loaded.error());

  auto reloads = runtime.reloads();
  if (applied) {
    ++reloads.applied;
    reloads.warnings.clear();
    telemetry::log_line(telemetry::Level::info, "reloaded the settings");
  } else {
    ++reloads.refused;
    reloads.warnings["reload_refused"] = applied.error().message;
    log_refusal(applied.error());
    std::ignore = reopened(before->access_log, before->settings->access_log);  // it may have been rotated all the same
  }
  if (applied && !pending.empty()) {
    const auto message = fmt::format("these settings change only with a restart: {}", fmt::join(pending, ", "));
    reloads.warnings["restart_needed"] = message;
    telemetry::log_line(telemetry::Level::warning, message);
  }
  runtime.set_reloads(std::move(reloads));
}

// Whatever can fail comes before anything that changes.
Result<> Gateway::apply(config::Settings settings) {
  if (const auto known = config::check_api_server(settings); !known) return known.error();
  auto access_log = reopened(parts_->runtime->snapshot()->access_log, settings.access_log);
  if (!access_log) return access_log.error();
  if (const auto loaded = load_certificate(parts_->runtime->client_port_tls(), settings.tls); !loaded)
    return loaded.error();
  telemetry::start_log(static_cast<telemetry::Level>(settings.log_level));
  for (const auto& line : settings.advice) telemetry::log_line(telemetry::Level::warning, line);
  parts_->roster->reload(std::move(settings), std::move(*access_log));
  parts_->kept->use.collect();  // so that it knows every tenant and pool, however briefly they last
  await_sources(*parts_->discovery);
  await_probes(*parts_->roster);
  follow_shared_state(parts_->record_link, *parts_->runtime, parts_->kept->records);
  follow_shared_state(parts_->link, *parts_->runtime);
  return {};
}

void Gateway::save_index() const { save_state(*parts_->runtime); }

void Gateway::prepare_handover() {
  save_index();
  parts_->keeper->expect_successor();
  if (parts_->record_link) parts_->record_link->flush();
}

void Gateway::begin_stopping(bool replaced) {
  parts_->front->end_keep_alive();
  parts_->runtime->set_stage(replaced ? runtime::Stage::replaced : runtime::Stage::stopping);
  const auto snapshot = parts_->runtime->snapshot();
  for (const auto& pool : snapshot->directory.pools()) pool::open_gate(*pool);
  if (replaced) parts_->control.post([shutter = parts_->admin_shutter] { shutter->close(); });
}

Gateway::Gateway(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Gateway::Gateway(Gateway&&) noexcept = default;
Gateway& Gateway::operator=(Gateway&&) noexcept = default;
Gateway::~Gateway() = default;

const HostPort& Gateway::listen_address() const { return parts_->listen_address; }
const HostPort& Gateway::admin_address() const { return parts_->admin_address; }
std::shared_ptr<const config::Settings> Gateway::settings() const { return parts_->runtime->snapshot()->settings; }
http::Port& Gateway::front() { return *parts_->front; }
runtime::Runtime& Gateway::runtime() { return *parts_->runtime; }

}  // namespace warmroute::app
