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
  AdminFlags admin;
  bool wait = false;
  bool json = false;
};

bool is_busy(const Json& replica) {
  return replica.value("in_flight", 0) > 0 || replica.value("in_flight_elsewhere", 0) > 0 ||
         replica.value("gateways_pending", Json(0)) != 0;
}

int drain(const DrainArguments& arguments) {
  if (!config::is_name(arguments.name)) {
    return fail(exit_usage, {"give the replica's name, as /api/status shows it: warmroute drain NAME"});
  }
  const auto port = admin_port(arguments.admin);
  if (!port) return fail(exit_usage, port.error());
  AdminClient gateway(*port);
  const std::string path = "/api/replicas/" + arguments.name;
  auto replica = gateway.call("POST", path + "/drain", "membership");
  while (replica && arguments.wait && is_busy(*replica)) {
    if (replica->value("in_flight", 0) == 0 && replica->value("gateways_pending", Json(0)).is_null()) {
      return fail(exit_failure,
                  {arguments.name + " is drained and idle at this gateway, but Redis is down, so the others "
                                    "may still use it; run this again once Redis is back"});
    }
    std::this_thread::sleep_for(poll_interval);
    auto latest = gateway.call("GET", path, "membership");
    // A removed replica is forgotten with its last request. Any other may only have been renamed, and still be busy.
    if (!latest && gateway.last_status() == 404 && replica->value("membership", "") == "removed") {
      if (replica->value("gateways_pending", Json(0)) != 0)
        return fail(exit_failure,
                    {arguments.name +
                     " was removed from this gateway while others may still use it; run this at one of those"});
      (*replica)["in_flight"] = (*replica)["in_flight_elsewhere"] = 0;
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
    fmt::print("{} gets no new requests, and has {} in flight.\n", arguments.name,
               replica->value("in_flight", 0) + replica->value("in_flight_elsewhere", 0));
  }
  return exit_success;
}

}  // namespace

Command drain_command() {
  auto arguments = std::make_shared<DrainArguments>();
  return {.name = "drain",
          .summary = "Stop sending new requests to one replica of a running gateway",
          .example = "WARMROUTE_ADMIN_TOKEN=... warmroute drain chat-2 --wait",
          .options = with_admin_options(
              {text_option("NAME", "NAME", "The replica's name", arguments->name),
               switch_option("--wait", "Return once its requests have ended, at all gateways that share state",
                             arguments->wait),
               switch_option("--json", "Report as JSON", arguments->json)},
              arguments->admin),
          .run = [arguments] { return drain(*arguments); }};
}

}  // namespace warmroute::app
