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
constexpr const char* address_variable = "WARMROUTE_ADMIN";
constexpr Duration call_timeout = 10s;
constexpr std::size_t answer_bytes_max = std::size_t{256} << 20U;  // a capture's lines, with their escapes

Task<> fetch(AdminPort port, net::Origin::Fetch call, std::promise<Answer> promise) {
  net::Origin origin(port.url, net::OriginLimits(), port.tls);
  Answer answer = co_await origin.fetch(call, answer_bytes_max);
  promise.set_value(std::move(answer));
}

std::string cause_of(unsigned status, const Json& body) {
  if (status == 401 || status == 403) {
    return fmt::format("the gateway needs an admin token, and this command the same one in {}", token_variable);
  }
  return text_at(body, "/error/message", "is that a gateway's admin port?");
}

// The variable is also the gateway's own, so it may say where that listens, and not where to call.
Result<Url> admin_url(const std::string& text) {
  if (text.find("://") != std::string::npos) return parse_url(text);
  auto address = parse_host_port(text);
  if (!address) return address.error();
  if (address->host == "0.0.0.0") address->host = "127.0.0.1";
  if (address->host == "::") address->host = "::1";
  return Url{.address = std::move(*address)};
}

}  // namespace

std::vector<Option> with_admin_options(std::vector<Option> options, AdminFlags& flags) {
  options.push_back(text_option(
      "--admin", "HOST:PORT",
      fmt::format("The gateway's admin port, with https:// before it for TLS [${}]", address_variable), flags.address));
  options.back().default_text = to_string(config::Settings().admin);
  options.push_back(text_option(
      "--ca-file", "FILE", fmt::format("Use TLS, and verify the gateway by these CAs [${}]", config::admin_ca_variable),
      flags.ca_file));
  return options;
}

Result<AdminPort> admin_port(const AdminFlags& flags) {
  auto environment = config::process_environment();
  AdminPort port{.url = {.address = config::Settings().admin}, .token = environment[token_variable]};
  if (port.token.find_first_of("\r\n") != std::string::npos) {
    return Error{fmt::format("{} holds a line break; remove it", token_variable)};
  }
  const std::string address = flags.address.empty() ? environment[address_variable] : flags.address;
  if (!address.empty()) {
    auto url = admin_url(address);
    if (!url)
      return Error{fmt::format("{}: {}", flags.address.empty() ? address_variable : "--admin", url.error().message)};
    port.url = std::move(*url);
  }
  const TlsSettings tls{.ca_file = flags.ca_file.empty() ? environment[config::admin_ca_variable] : flags.ca_file};
  if (!tls.ca_file.empty() && address.find("://") == std::string::npos) port.url.secure = true;
  port.tls = net::tls_context_for(port.url, tls);
  if (port.tls && !port.tls->trouble().empty()) return Error{port.tls->trouble()};
  return port;
}

AdminClient::AdminClient(AdminPort port) : port_(std::move(port)) {
  if (!port_.token.empty()) net::append_field(fields_, "Authorization", "Bearer " + port_.token);
}

Result<Json> AdminClient::call(std::string_view method, const std::string& path, std::string_view expected_key) {
  std::promise<Answer> promise;
  auto future = promise.get_future();
  loop_.spawn(fetch(port_,
                    {.method = method, .target = path, .fields = fields_, .deadline = Clock::now() + call_timeout},
                    std::move(promise)));
  const Answer answer = future.get();
  last_status_ = answer ? answer->status : 0;
  const std::string address = to_string(port_.url.address);
  if (!answer) {
    return Error{fmt::format("no answer from {}: {}; start the gateway, or give its admin port with --admin{}", address,
                             to_string(answer.error()),
                             port_.tls ? " and its CA with --ca-file" : ", as https://HOST:PORT if it has TLS")};
  }
  const Json body = parse_json(answer->body);
  if (answer->status == 200 && body.contains(std::string(expected_key))) return {body};
  return Error{fmt::format("{} answered {}: {}", address, answer->status, cause_of(answer->status, body))};
}

}  // namespace warmroute::app
