#include <memory>

#include "admin/admin.hpp"
#include "app/commands.hpp"
#include "app/descriptor_limit.hpp"
#include "app/gateway.hpp"
#include "app/load_settings.hpp"
#include "app/settings_options.hpp"
#include "app/supervisor.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

// Null without a port, which the settings of a build without gRPC cannot have.
Result<std::unique_ptr<envoy::Picker>> start_picker([[maybe_unused]] runtime::Runtime& runtime,
                                                    [[maybe_unused]] std::optional<net::Listener> port) {
#ifdef WARMROUTE_GRPC
  if (port) return envoy::Picker::start(runtime, std::move(*port), [&runtime] { return admin::is_ready(runtime); });
#endif
  return std::unique_ptr<envoy::Picker>();
}

int serve(const config::Sources& sources) {
  SettingsWatch watch(sources.file);
  auto settings = load_settings(sources);
  if (!settings) return fail(exit_usage, settings.error());
  raise_descriptor_limit();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);  // a log's reader may go away
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);  // a write past the file size limit then merely fails

  StopSignal signals;
  signals.add(SIGHUP);
  telemetry::start_log(static_cast<telemetry::Level>(settings->log_level));
  Takeover takeover;
  auto ports = takeover.acquire_ports(*settings);
  if (!ports) return fail(exit_failure, ports.error());
  auto picker_port = std::exchange(ports->picker, std::nullopt);
  auto gateway = Gateway::start(std::move(*settings), std::move(*ports));
  if (!gateway) return fail(exit_failure, gateway.error());
  const auto picker = start_picker(gateway->runtime(), std::move(picker_port));
  if (!picker) return fail(exit_failure, picker.error());
  for (const auto& warning : config::warnings(sources)) telemetry::log_line(telemetry::Level::warning, warning);
  Supervisor(*gateway, picker->get(), sources, signals, std::move(watch), std::move(takeover)).run();
  return exit_success;
}

}  // namespace

Command serve_command() {
  auto sources = std::make_shared<config::Sources>();
  return {.name = "serve",
          .summary = "Run the gateway in front of your engines",
          .example =
              "warmroute serve --backend http://gpu1:8000 --backend http://gpu2:8000\n"
              "warmroute serve --config gateway.yaml",
          .options = settings_options(*sources),
          .run = [sources] { return serve(*sources); }};
}

}  // namespace warmroute::app
