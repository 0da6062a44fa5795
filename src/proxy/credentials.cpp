#include "proxy/credentials.hpp"

#include "wire/sigv4.hpp"

namespace warmroute::proxy {
namespace {

// Older Anthropic SDKs have a field of their own.
std::string_view credential_of(const net::Head& request) {
  constexpr std::string_view bearer = "Bearer ";
  const auto authorization = request.fields.find("authorization");
  if (!authorization) return request.fields.find("x-api-key").value_or("");
  const bool is_bearer = net::equals_ignoring_case(authorization->substr(0, bearer.size()), bearer);
  return authorization->substr(is_bearer ? bearer.size() : 0);
}

std::string joined_values(const net::Fields& fields, std::string_view name) {
  std::string values;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    if (net::equals_ignoring_case(fields[index].name, name)) values.append(fields[index].value) += ',';
  }
  if (!values.empty()) values.pop_back();
  return values;
}

wire::Signer signer_of(const net::Head& request, std::string_view body, std::span<const AccessKey> keys) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const std::string_view credential = credential_of(request);
  if (credential.starts_with(wire::bearer_token_prefix)) return wire::verify_bearer_token(credential, keys, now);
  if (!credential.starts_with(wire::sigv4_scheme)) {
    return wire::Problem{401, "missing_credentials",
                         "The gateway has access_keys. Sign the request with one, or send a SageMaker bearer token."};
  }
  const auto field = [&request](std::string_view name) { return joined_values(request.fields, name); };
  return wire::verify_signature(
      {.method = request.method, .target = request.target, .authorization = credential, .field = field, .body = body},
      keys, now);
}

}  // namespace

std::optional<wire::Problem> refuse_stranger(const net::Head& request, std::string_view body,
                                             const config::Settings& settings) {
  if (settings.access_keys.empty()) return std::nullopt;
  const auto signer = signer_of(request, body, settings.access_keys);
  if (signer) return std::nullopt;
  return signer.error();
}

const AccessKey* verified_signer(const net::Head& request, std::string_view body, const config::Settings& settings) {
  if (settings.access_keys.empty()) return nullptr;
  const auto signer = signer_of(request, body, settings.access_keys);
  return signer ? *signer : nullptr;
}

bool withholds_credentials(const net::Head& request, const config::Settings& settings) {
  if (!settings.access_keys.empty()) return true;
  const std::string_view credential = credential_of(request);
  return credential.starts_with(wire::sigv4_scheme) || credential.starts_with(wire::bearer_token_prefix);
}

}  // namespace warmroute::proxy
