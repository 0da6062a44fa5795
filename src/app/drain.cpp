#include <fmt/core.h>

#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "app/admin_client.hpp"
#include "app/commands.hpp"
#include "app/terminal.hpp"
#include "config/types.hpp"

namespace warmroute::app {
namespace {

constexpr Duration poll_interval = 200ms;

struct DrainArguments {
  std::string name;
  HostPort admin = config::Settings().admin;
  bool wait = false;
  bool json = false;
};

int drain(const DrainArguments& arguments) {
  if (!config::is_name(arguments.name)) {
    return fail(exit_usage, {"give the replica's name, as /api/status shows it: warmroute drain NAME"});
  }
  const auto token = admin_token();
  if (!token) return fail(exit_usage, token.error());
  AdminClient gateway(arguments.admin, *token);
  const std::string path = "/api/replicas/" + arguments.name;
  auto replica = gateway.call("POST", path + "/drain", "membership");
  while (replica && arguments.wait && replica->value("in_flight", 0) > 0) {
    std::this_thread::sleep_for(poll_interval);
    auto latest = gateway.call("GET", path, "membership");
    // A removed replica is forgotten with its last request. Any other may only have been renamed, and still be busy.
    if (!latest && gateway.last_status() == 404 && replica->value("membership", "") == "removed") {
      (*replica)["in_flight"] = 0;
      break;
    }
    replica = std::move(latest);
    if (replica && replica->value("membership", "") == "active") {
      return fail(exit_failure, {arguments.name + " takes requests again: it was resumed, or the gateway replaced"});
    }
  }
  if (!replica) return fail(exit_failure, replica.error());
  if (arguments.json) {
    print_json(*replica);
  } else {
    fmt::print("{} gets no new requests, and has {} in flight.\n", arguments.name, replica->value("in_flight", 0));
  }
  return exit_success;
}

}  // namespace

Command drain_command() {
  auto arguments = std::make_shared<DrainArguments>();
  return {.name = "drain",
          .summary = "Stop sending new requests to one replica of a running gateway",
          .example = "WARMROUTE_ADMIN_TOKEN=... warmroute drain chat-2 --wait",
          .options = {text_option("NAME", "NAME", "The replica's name", arguments->name),
                      switch_option("--wait", "Return once its requests have ended", arguments->wait),
                      address_option("--admin", "The gateway's admin port", arguments->admin),
                      switch_option("--json", "Report as JSON", arguments->json)},
          .run = [arguments] { return drain(*arguments); }};
}

}  // namespace warmroute::app
