#include "app/admin_client.hpp"

#include <fmt/core.h>

#include <future>
#include <utility>

#include "app/terminal.hpp"
#include "base/json.hpp"
#include "config/types.hpp"
#include "net/client_connection.hpp"

namespace warmroute::app {
namespace {

using Answer = Result<net::Origin::Reply, net::Fault>;

constexpr auto token_variable = config::admin_token_variable;
constexpr Duration call_timeout = 10s;

Task<> fetch(HostPort address, net::Origin::Fetch call, std::promise<Answer> promise) {
  net::Origin origin(Url{.address = std::move(address)});
  Answer answer = co_await origin.fetch(call);
  promise.set_value(std::move(answer));
}

std::string cause_of(unsigned status, const Json& body) {
  if (status == 401 || status == 403) {
    return fmt::format("the gateway needs an admin token, and this command the same one in {}", token_variable);
  }
  return text_at(body, "/error/message", "is that a gateway's admin port?");
}

}  // namespace

Result<std::string> admin_token() {
  std::string token = config::process_environment()[token_variable];
  if (token.find_first_of("\r\n") == std::string::npos) return token;
  return Error{fmt::format("{} holds a line break; remove it", token_variable)};
}

AdminClient::AdminClient(HostPort address, const std::string& token) : address_(std::move(address)) {
  if (!token.empty()) net::append_field(fields_, "Authorization", "Bearer " + token);
}

Result<Json> AdminClient::call(std::string_view method, const std::string& path, std::string_view expected_key) {
  std::promise<Answer> promise;
  auto future = promise.get_future();
  loop_.spawn(fetch(address_,
                    {.method = method, .target = path, .fields = fields_, .deadline = Clock::now() + call_timeout},
                    std::move(promise)));
  const Answer answer = future.get();
  last_status_ = answer ? answer->status : 0;
  if (!answer) {
    return Error{fmt::format("no answer from {}: {}; start the gateway, or give its admin port with --admin",
                             to_string(address_), to_string(answer.error()))};
  }
  const Json body = parse_json(answer->body);
  if (answer->status == 200 && body.contains(std::string(expected_key))) return {body};
  return Error{fmt::format("{} answered {}: {}", to_string(address_), answer->status, cause_of(answer->status, body))};
}

}  // namespace warmroute::app
