#include <fmt/format.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "app/commands.hpp"
#include "app/gateway.hpp"
#include "app/stop_signal.hpp"
#include "base/json.hpp"
#include "lab/emulator/fleet.hpp"
#include "lab/sim/generators.hpp"
#include "lab/traffic/sender.hpp"
#include "net/tcp.hpp"

namespace warmroute::app {
namespace {

// The fleet's caches together hold every prefix, but one alone holds under half. The load is one that random
// routing can still carry, so the comparison is not of an overloaded fleet.
constexpr std::uint32_t demo_replicas = 4;
constexpr sim::EngineSettings demo_engine{.cache_tokens = 80'000, .speed = 10};
constexpr sim::SharedPrefixes traffic_shape{.requests = 400,
                                            .requests_per_second = 60,
                                            .prefixes = 24,
                                            .prefix_tokens = 8000,
                                            .input_tokens = {.min = 100, .max = 500},
                                            .output_tokens = {.min = 10, .max = 50}};
constexpr std::uint64_t demo_seed = 1;
constexpr const char* demo_model = "emulated";

struct DemoArguments {
  std::optional<HostPort> listen;
  std::optional<HostPort> admin;
  bool exit = false;
  bool json = false;
};

struct Comparison {
  sim::Summary random;
  sim::Summary automatic;
  double ceiling_hit_rate = 0;
};

HostPort any_port() { return {.host = "127.0.0.1", .port = 0}; }

HostPort if_free(const HostPort& address) { return net::listen(address) ? address : any_port(); }

Result<emulator::Fleet> start_fleet() {
  return emulator::Fleet::start({.models = {demo_model}, .engine = demo_engine}, any_port(), demo_replicas);
}

config::Pool pool_of(const emulator::Fleet& fleet, const std::string& name, PolicyKind policy) {
  config::Pool pool{.name = name, .policy = {.kind = policy}};
  for (const Url& url : fleet.urls()) {
    pool.backends.push_back({.name = fmt::format("{}-{}", name, pool.backends.size() + 1), .url = url});
  }
  return pool;
}

Result<sim::Summary> measure(PolicyKind policy, const Gateway& gateway, const sim::Workload& workload) {
  fmt::print(stderr, "Sending {} requests with --policy {} ...\n", count_requests(workload), to_string(policy));
  const traffic::Sent sent =
      traffic::send(workload, {.url = {.address = gateway.listen_address()}, .model = demo_model});
  const sim::Summary summary = sim::summarize(sent.records);
  if (summary.failures == 0) return summary;
  return Error{
      fmt::format("{} of {} requests failed; the first: {}", summary.failures, summary.requests, sent.first_failure)};
}

// One gateway serves both runs, so its dashboard shows the change. A reload brings a new pool with empty caches.
Result<Comparison> compare(Gateway& gateway, const emulator::Fleet& fresh_fleet, const StopSignal& stop) {
  stop.let_through();
  const sim::Workload workload = generate(traffic_shape, demo_seed);
  const auto random = measure(PolicyKind::random, gateway, workload);
  if (!random) return random.error();
  config::Settings settings = *gateway.settings();
  settings.pools = {pool_of(fresh_fleet, "emulated", PolicyKind::automatic)};
  gateway.reload(std::move(settings));
  const auto automatic = measure(PolicyKind::automatic, gateway, workload);
  if (!automatic) return automatic.error();
  stop.hold();
  return Comparison{.random = *random, .automatic = *automatic, .ceiling_hit_rate = ceiling_hit_rate(workload)};
}

double to_milliseconds(Duration duration) { return 1000 * to_seconds(duration); }

void print_comparison(const Comparison& comparison) {
  const auto row = [](std::string_view label, std::string_view unit, double random, double automatic) {
    fmt::print("{:<30}{:>9.1f} {:<2}{:>9.1f} {}\n", label, random, unit, automatic, unit);
  };
  const auto ttft_row = [&](std::string_view label, Duration sim::Summary::* figure) {
    row(label, "ms", to_milliseconds(comparison.random.*figure), to_milliseconds(comparison.automatic.*figure));
  };
  fmt::print("\n{:<30}{:>9}{:>12}\n", "On emulated replicas", "random", "auto");
  row("cache hit rate", "%", 100 * comparison.random.hit_rate.value_or(0),
      100 * comparison.automatic.hit_rate.value_or(0));
  ttft_row("time to first token, median", &sim::Summary::ttft_p50);
  ttft_row("time to first token, mean", &sim::Summary::ttft_mean);
  ttft_row("time to first token, p90", &sim::Summary::ttft_p90);
  fmt::print("\nHits are the replicas' own counts. One endless cache would hit {:.1f} % of this traffic.\n",
             100 * comparison.ceiling_hit_rate);
}

Json to_json(const sim::Summary& summary) {
  return {{"requests", summary.requests},
          {"hit_rate", summary.hit_rate ? Json(*summary.hit_rate) : Json()},
          {"ttft_p50_ms", to_milliseconds(summary.ttft_p50)},
          {"ttft_mean_ms", to_milliseconds(summary.ttft_mean)},
          {"ttft_p90_ms", to_milliseconds(summary.ttft_p90)}};
}

void print_comparison_json(const Comparison& comparison) {
  const Json report{{"emulated", true},
                    {"replicas", demo_replicas},
                    {"speed", demo_engine.speed},
                    {"ceiling_hit_rate", comparison.ceiling_hit_rate},
                    {"policies", {{"random", to_json(comparison.random)}, {"auto", to_json(comparison.automatic)}}}};
  fmt::print("{}\n", report.dump(2));
}

void print_invitation(const Gateway& gateway) {
  fmt::print(R"text(
The gateway is still up, with --policy auto. Send this twice, and watch x-warmroute-reason and cached_tokens:

  curl -i http://{0}/v1/chat/completions -H 'Content-Type: application/json' \
    -d '{{"model": "{2}", "messages": [{{"role": "user", "content": "'"$(seq -s ' ' 500)"'"}}]}}'

The dashboard at http://{1}/ shows the change from random to auto. Ctrl-C stops it.
)text",
             to_string(gateway.listen_address()), to_string(gateway.admin_address()), demo_model);
  std::ignore = std::fflush(stdout);
}

int demo(const DemoArguments& arguments) {
  const StopSignal stop;
  const bool stays_up = !arguments.exit && !arguments.json;
  const auto choose = [stays_up](const std::optional<HostPort>& given, const HostPort& usual) {
    if (given) return *given;
    return stays_up ? if_free(usual) : any_port();
  };
  const auto first_fleet = start_fleet();
  if (!first_fleet) return fail(exit_failure, first_fleet.error());
  const auto second_fleet = start_fleet();
  if (!second_fleet) return fail(exit_failure, second_fleet.error());
  const config::Settings defaults;
  auto gateway = Gateway::start({.listen = choose(arguments.listen, defaults.listen),
                                 .admin = choose(arguments.admin, defaults.admin),
                                 .log_level = config::LogLevel::warning,
                                 .pools = {pool_of(*first_fleet, "baseline", PolicyKind::random)}});
  if (!gateway) return fail(exit_failure, gateway.error());

  fmt::print(stderr,
             "The gateway is real. Its {} replicas are emulated: a model of an engine, run at {}x speed, with no GPU.\n"
             "Each request starts with one of {} prefixes of {} tokens. Both runs start on empty caches.\n",
             demo_replicas, demo_engine.speed, traffic_shape.prefixes, traffic_shape.prefix_tokens);
  if (stays_up) fmt::print(stderr, "Watch it at http://{}/\n", to_string(gateway->admin_address()));
  const auto comparison = compare(*gateway, *second_fleet, stop);
  if (!comparison) return fail(exit_failure, comparison.error());
  (arguments.json ? print_comparison_json : print_comparison)(*comparison);
  if (stays_up) {
    print_invitation(*gateway);
    stop.wait();
  }
  return exit_success;
}

Option optional_address(std::string name, std::string help, std::optional<HostPort>& destination,
                        const HostPort& usual) {
  return {.name = std::move(name),
          .value_name = "HOST:PORT",
          .help = std::move(help),
          .default_text = to_string(usual) + ", or a free port",
          .store = [&destination](const std::string& value) -> Result<> {
            const auto address = parse_host_port(value);
            if (!address) return address.error();
            destination = *address;
            return {};
          }};
}

}  // namespace

Command demo_command() {
  auto arguments = std::make_shared<DemoArguments>();
  const config::Settings defaults;
  return {.name = "demo",
          .summary = "Compare random routing with auto on emulated replicas, then stay up to be tried",
          .example = "warmroute demo",
          .options = {optional_address("--listen", "Where clients connect", arguments->listen, defaults.listen),
                      optional_address("--admin", "Where the dashboard is", arguments->admin, defaults.admin),
                      switch_option("--exit", "End after the table", arguments->exit),
                      switch_option("--json", "Report as JSON, and end", arguments->json)},
          .run = [arguments] { return demo(*arguments); }};
}

}  // namespace warmroute::app
