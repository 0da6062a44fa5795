#include <memory>

#include "app/commands.hpp"
#include "app/descriptor_limit.hpp"
#include "app/gateway.hpp"
#include "app/load_settings.hpp"
#include "app/settings_options.hpp"
#include "app/supervisor.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

int serve(const config::Sources& sources) {
  SettingsWatch watch(sources.file);
  auto settings = load_settings(sources);
  if (!settings) return fail(exit_usage, settings.error());
  raise_descriptor_limit();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);  // a log's reader may go away

  StopSignal signals;
  signals.add(SIGHUP);
  Takeover takeover;
  auto ports = takeover.acquire_ports(*settings);
  if (!ports) return fail(exit_failure, ports.error());
  auto gateway = Gateway::start(std::move(*settings), std::move(*ports));
  if (!gateway) return fail(exit_failure, gateway.error());
  for (const auto& warning : config::warnings(sources)) telemetry::log_line(telemetry::Level::warning, warning);
  Supervisor(*gateway, sources, signals, std::move(watch), std::move(takeover)).run();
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
