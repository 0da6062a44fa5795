#include <fmt/format.h>

#include <memory>

#include "app/commands.hpp"
#include "app/stop_signal.hpp"
#include "emulator/fleet.hpp"

namespace warmroute::app {
namespace {

struct EmulateArguments {
  HostPort listen{.host = "127.0.0.1", .port = 8000};
  std::uint32_t replicas = 1;
  std::vector<std::string> models;
  sim::EngineSettings engine;
};

int emulate(const EmulateArguments& arguments) {
  emulator::Settings settings{.engine = arguments.engine};
  if (!arguments.models.empty()) settings.models = arguments.models;

  const StopSignal stop;
  const auto fleet = emulator::Fleet::start(settings, arguments.listen, arguments.replicas);
  if (!fleet) return fail(exit_failure, fleet.error());
  fmt::print(stderr, "Emulating {} with {} tokens of cache a replica, at {}x speed. No real model runs.\n",
             fmt::join(settings.models, ", "), settings.engine.cache_tokens, settings.engine.speed);
  for (const Url& url : fleet->urls()) fmt::print(stderr, "emulated replica at {}\n", to_string(url));
  stop.wait();
  return exit_success;
}

}  // namespace

Command emulate_command() {
  auto arguments = std::make_shared<EmulateArguments>();
  return {
      .name = "emulate",
      .summary = "Serve the OpenAI API from a model of an engine, with a prefix cache but no GPU",
      .example = "warmroute emulate --replicas 4 --listen 127.0.0.1:8000",
      .options = {address_option("--listen", "The first replica's address", arguments->listen),
                  number_option("--replicas", "How many to start, on consecutive ports", arguments->replicas, 1, 1000),
                  list_option("--model", "NAME", "A model to serve; without one, \"emulated\"", arguments->models),
                  number_option("--cache-tokens", "Each replica's KV cache", arguments->engine.cache_tokens, 16,
                                100'000'000),
                  number_option("--speed", "How many times faster than the engine model to run",
                                arguments->engine.speed, 0.001, 1e6)},
      .run = [arguments] { return emulate(*arguments); }};
}

}  // namespace warmroute::app
