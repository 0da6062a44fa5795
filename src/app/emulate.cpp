#include <fmt/format.h>

#include <memory>
#include <utility>

#include "app/commands.hpp"
#include "app/stop_signal.hpp"
#include "lab/emulator/fleet.hpp"

namespace warmroute::app {
namespace {

struct EmulateArguments {
  HostPort listen{.host = "127.0.0.1", .port = 8000};
  std::uint32_t replicas = 1;
  std::vector<std::string> models;
  sim::EngineSettings engine;
  std::uint64_t cpu_cache_tokens = 0;
  bool no_prompt_tokens_details = false;
  HostPort kv_events;  // without a host unless given, as is the next
  HostPort kv_replay;
};

Option optional_address_option(std::string name, std::string help, HostPort& destination) {
  Option option = address_option(std::move(name), std::move(help), destination);
  option.default_text.clear();
  return option;
}

int emulate(const EmulateArguments& arguments) {
  emulator::Settings settings{.engine = arguments.engine, .cpu_cache_tokens = arguments.cpu_cache_tokens};
  settings.reports_cached_tokens = !arguments.no_prompt_tokens_details;
  if (!arguments.models.empty()) settings.models = arguments.models;
  if (!arguments.kv_events.host.empty()) settings.kv_events = arguments.kv_events;
  if (!arguments.kv_replay.host.empty()) settings.kv_replay = arguments.kv_replay;
  if (settings.kv_replay && !settings.kv_events) return fail(exit_usage, Error{"--kv-replay needs --kv-events"});

  const StopSignal stop;
  const auto fleet = emulator::Fleet::start(settings, arguments.listen, arguments.replicas);
  if (!fleet) return fail(exit_failure, fleet.error());
  fmt::print(stderr, "Emulating {} with {} tokens of cache a replica, at {}x speed. No real model runs.\n",
             fmt::join(settings.models, ", "), settings.engine.cache_tokens, settings.engine.speed);
  for (const Url& url : fleet->urls()) fmt::print(stderr, "emulated replica at {}\n", to_string(url));
  for (const std::string& feed : fleet->feeds()) fmt::print(stderr, "KV events at {}\n", feed);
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
                  number_option("--cpu-cache-tokens", "Each replica's CPU tier; 0 for none",
                                arguments->cpu_cache_tokens, 0, 1'000'000'000),
                  switch_option("--no-prompt-tokens-details",
                                "Leave cached tokens out of replies, as vLLM does by default",
                                arguments->no_prompt_tokens_details),
                  optional_address_option("--kv-events", "Where the first replica publishes KV events over ZeroMQ",
                                          arguments->kv_events),
                  optional_address_option("--kv-replay", "Where the first replica repeats KV events on request",
                                          arguments->kv_replay),
                  number_option("--speed", "How many times faster than the engine model to run",
                                arguments->engine.speed, 0.001, 1e6)},
      .run = [arguments] { return emulate(*arguments); }};
}

}  // namespace warmroute::app
