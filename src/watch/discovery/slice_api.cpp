#include "watch/discovery/slice_api.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/percent.hpp"
#include "base/version.hpp"
#include "config/text_file.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration api_patience = 10s;
constexpr int slices_per_page = 50;
// A slice holds at most 1,000 endpoints.
constexpr std::size_t page_bytes_max = std::size_t{64} << 20U;
constexpr std::size_t refusal_bytes_max = std::size_t{64} << 10U;

Result<std::string> read_word(const std::string& path) {
  auto text = config::read_text_file(path);
  if (!text) return Error{path + ": " + text.error().message};
  text->erase(text->find_last_not_of(" \t\r\n") + 1);
  const auto is_visible = [](unsigned char c) { return std::isgraph(c) != 0; };
  if (text->empty() || !std::ranges::all_of(*text, is_visible)) return Error{path + " must hold one word, on one line"};
  return text;
}

// Outside a pod, the system's CAs stand in for the cluster's.
TlsSettings trust_of(const config::KubernetesApi& api) {
  std::error_code ignored;
  const bool absent = api.ca_file == config::KubernetesApi{}.ca_file && !std::filesystem::exists(api.ca_file, ignored);
  return {.ca_file = absent ? "" : api.ca_file};
}

// The pod's own token never travels unencrypted.
bool sends_token(const config::KubernetesApi& api) {
  return api.server.secure || api.token_file != config::KubernetesApi{}.token_file;
}

}  // namespace

SliceApi::SliceApi(config::KubernetesApi api, config::KubernetesService service)
    : api_(std::move(api)),
      service_(std::move(service)),
      tls_(net::tls_context_for(api_.server, trust_of(api_))),
      origin_(api_.server, {.connect_timeout = api_patience}, tls_),
      namespace_(service_.name_space) {}

Result<> SliceApi::prepare_call() {
  fields_.clear();
  net::append_field(fields_, "Accept", "application/json");
  net::append_field(fields_, "User-Agent", fmt::format("warmroute/{}", version()));
  if (sends_token(api_)) {
    const auto token = read_word(api_.token_file);
    if (!token)
      return Error{token.error().message + "; mount the service account's token, or give kubernetes.token_file"};
    net::append_field(fields_, "Authorization", "Bearer " + *token);
  }
  if (tls_) {
    const auto refreshed = tls_->refresh(trust_of(api_));
    if (!refreshed && !tls_->current()) return Error{refreshed.error().message + "; check kubernetes.ca_file"};
  }
  if (namespace_.empty()) {
    const auto own = read_word(std::filesystem::path(api_.token_file).replace_filename("namespace"));
    if (!own) return Error{own.error().message + "; give the pool's kubernetes.namespace"};
    namespace_ = *own;
  }
  target_ = fmt::format("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector={}",
                        percent_encoded(namespace_), percent_encoded("kubernetes.io/service-name=" + service_.name));
  return {};
}

Task<Result<wire::SlicePage, ApiFailure>> SliceApi::list(std::string next) {
  if (const auto prepared = prepare_call(); !prepared) co_return ApiFailure{.message = prepared.error().message};
  std::string target = fmt::format("{}&limit={}", target_, slices_per_page);
  if (!next.empty()) target += "&continue=" + percent_encoded(next);
  const net::Origin::Fetch call{.target = target, .fields = fields_, .deadline = Clock::now() + api_patience};
  const auto reply = co_await origin_.fetch(call, page_bytes_max);
  if (!reply) co_return explain(reply.error());
  if (reply->status != 200) co_return explain(wire::parse_api_status(reply->status, reply->body));
  auto page = wire::parse_slice_page(reply->body);
  if (!page) co_return ApiFailure{.message = page.error().message};
  co_return std::move(*page);
}

Task<Result<net::Origin::Connection, ApiFailure>> SliceApi::watch(std::string resource_version, Duration length) {
  if (const auto prepared = prepare_call(); !prepared) co_return ApiFailure{.message = prepared.error().message};
  const std::string target = fmt::format("{}&watch=1&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                                         target_, percent_encoded(resource_version), length / 1s);
  const net::Origin::Fetch call{.target = target, .fields = fields_, .deadline = Clock::now() + api_patience};
  auto connection = co_await origin_.open(call);
  if (!connection) co_return explain(connection.error());
  net::MessageReader& reply = (*connection)->reply();
  const unsigned status = reply.head().status;
  if (status == 200) co_return std::move(*connection);
  const net::BodyLimits limits{.bytes_max = refusal_bytes_max, .patience = api_patience};
  const auto body = co_await reply.read_whole_body(limits);
  co_return explain(wire::parse_api_status(status, body ? body->bytes.view() : std::string_view()));
}

Task<Result<std::optional<std::string>, ApiFailure>> SliceApi::role_of(std::string pod) {
  if (const auto prepared = prepare_call(); !prepared) co_return ApiFailure{.message = prepared.error().message};
  const std::string target =
      fmt::format("/api/v1/namespaces/{}/pods/{}", percent_encoded(namespace_), percent_encoded(pod));
  const net::Origin::Fetch call{.target = target, .fields = fields_, .deadline = Clock::now() + api_patience};
  const auto reply = co_await origin_.fetch(call);
  if (!reply) co_return explain(reply.error());
  if (reply->status == 404) co_return std::optional<std::string>();
  if (reply->status != 200) co_return explain(wire::parse_api_status(reply->status, reply->body));
  co_return std::optional(wire::label_of(reply->body, service_.role_label));
}

ApiFailure SliceApi::explain(const wire::ApiStatus& status) const {
  std::string message = fmt::format("the API server answers {}", status.code);
  if (!status.message.empty()) message += fmt::format(" ({})", status.message);
  if (status.code == 401) {
    message += sends_token(api_) ? "; it does not accept the token in " + api_.token_file
                                 : "; give a token in kubernetes.token_file";
  }
  if (status.code == 403) {
    message += fmt::format(
        "; bind the gateway's service account to a Role in namespace {} with the rule "
        "{{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}}",
        namespace_);
    if (!service_.role_label.empty())
      message += R"(, and for role_label {apiGroups: [""], resources: [pods], verbs: [get]})";
  }
  return {.message = std::move(message), .expired = status.code == 410};
}

ApiFailure SliceApi::explain(net::Fault fault) const {
  return {.message = fmt::format("no answer from the API server at {}: {}", to_string(api_.server), to_string(fault))};
}

}  // namespace warmroute::watch
