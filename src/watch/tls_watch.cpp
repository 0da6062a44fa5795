#include "watch/tls_watch.hpp"

#include <algorithm>

#include "net/loop.hpp"
#include "telemetry/log.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration look_interval = 1s;
constexpr const char* consequence = "; what was read before stays in use";

void refresh_port(net::TlsContext& context, const TlsSettings& settings) {
  if (settings.cert_file.empty()) return;
  const auto old = context.current();
  const auto old_trouble = context.trouble();
  const auto refreshed = context.refresh(settings);
  if (!refreshed && refreshed.error().message != old_trouble) {
    telemetry::log(telemetry::Level::warning, "tls: {}{}", refreshed.error().message, consequence);
  }
  if (context.current() != old) telemetry::log(telemetry::Level::info, "tls: now serving {}", settings.cert_file);
}

void refresh_pool(pool::Pool& pool, const TlsSettings& settings) {
  for (const auto& backend : pool.members.backends()) {
    if (!backend->tls) continue;
    const auto refreshed = backend->tls->refresh(settings);
    pool.warnings.set(*backend, "tls_files", refreshed ? "" : refreshed.error().message + consequence);
  }
}

void refresh_all(runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  refresh_port(runtime.client_port_tls(), snapshot->settings->tls);
  refresh_port(runtime.admin_port_tls(), snapshot->settings->admin_tls);
  const auto& declared = snapshot->settings->pools;
  for (const auto& pool : snapshot->directory.pools()) {
    const auto settings = std::ranges::find(declared, pool->name, &config::Pool::name);
    if (settings != declared.end()) refresh_pool(*pool, settings->tls);
  }
}

}  // namespace

Task<> watch_tls_files(runtime::Runtime& runtime) {
  for (;;) {
    co_await net::sleep_for(look_interval);
    refresh_all(runtime);
  }
}

}  // namespace warmroute::watch
