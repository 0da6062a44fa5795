#include <fmt/core.h>

#include <future>
#include <memory>
#include <nlohmann/json.hpp>

#include "app/commands.hpp"
#include "config/types.hpp"
#include "net/client_connection.hpp"
#include "net/loop.hpp"

namespace warmroute::app {
namespace {

using Json = nlohmann::ordered_json;
using Answer = Result<net::Origin::Reply, net::Fault>;

constexpr auto token_variable = config::admin_token_variable;
constexpr Duration call_timeout = 10s;
constexpr Duration poll_interval = 200ms;

struct Arguments {
  std::string name;
  HostPort admin = config::Settings().admin;
  bool wait = false;
  bool json = false;
};

net::Task<> fetch(HostPort address, net::Origin::Call call, std::promise<Answer> promise) {
  net::Origin origin(Url{.address = std::move(address)});
  Answer answer = co_await origin.fetch(call);
  promise.set_value(std::move(answer));
}

class AdminClient {
 public:
  AdminClient(HostPort address, const std::string& token) : address_(std::move(address)) {
    if (!token.empty()) net::append_field(fields_, "Authorization", "Bearer " + token);
  }

  // Returns the replica that the call is about.
  Result<Json> call(std::string_view method, const std::string& path) {
    std::promise<Answer> promise;
    auto future = promise.get_future();
    loop_.spawn(fetch(address_,
                      {.method = method, .target = path, .fields = fields_, .deadline = Clock::now() + call_timeout},
                      std::move(promise)));
    const Answer answer = future.get();
    last_status_ = answer ? answer->status : 0;
    if (!answer) {
      return Error{fmt::format("no answer from {}: {}; give the gateway's admin port with --admin", to_string(address_),
                               to_string(answer.error()))};
    }
    const Json body = Json::parse(answer->body, nullptr, /*allow_exceptions=*/false);
    if (answer->status == 200 && body.contains("membership") && body.contains("in_flight")) return {body};
    return explain(answer->status, body);
  }

  [[nodiscard]] unsigned last_status() const { return last_status_; }

 private:
  [[nodiscard]] Error explain(unsigned status, const Json& body) const {
    std::string cause = "is that a gateway's admin port?";
    if (body.contains("error") && body["error"].is_object()) cause = body["error"].value("message", cause);
    if (status == 401 || status == 403) {
      cause = fmt::format("the gateway needs an admin token, and this command the same one in {}", token_variable);
    }
    return Error{fmt::format("{} answered {}: {}", to_string(address_), status, cause)};
  }

  HostPort address_;
  std::string fields_;
  unsigned last_status_ = 0;
  net::Loop loop_{"drain"};
};

int drain(const Arguments& arguments) {
  if (!config::is_name(arguments.name)) {
    return fail(exit_usage, {"give the replica's name, as /api/status shows it: warmroute drain NAME"});
  }
  const std::string token = config::process_environment()[token_variable];
  if (token.find_first_of("\r\n") != std::string::npos) {
    return fail(exit_usage, {fmt::format("{} holds a line break; remove it", token_variable)});
  }
  AdminClient gateway(arguments.admin, token);
  const std::string path = "/api/replicas/" + arguments.name;
  auto replica = gateway.call("POST", path + "/drain");
  while (replica && arguments.wait && replica->value("in_flight", 0) > 0) {
    std::this_thread::sleep_for(poll_interval);
    auto latest = gateway.call("GET", path);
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
    fmt::print("{}\n", replica->dump(2));
  } else {
    fmt::print("{} gets no new requests, and has {} in flight.\n", arguments.name, replica->value("in_flight", 0));
  }
  return exit_success;
}

}  // namespace

Command drain_command() {
  auto arguments = std::make_shared<Arguments>();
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
