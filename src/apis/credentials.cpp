#include "apis/credentials.hpp"

#include <openssl/crypto.h>

#include <span>
#include <vector>

#include "wire/sigv4.hpp"

namespace warmroute::apis {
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

// Empty unless the head says what the body's SHA-256 is.
std::string_view declared_digest(const net::Head& request) {
  constexpr std::size_t digits = 64;
  const std::string_view digest = request.fields.find("x-amz-content-sha256").value_or("");
  const bool is_digest = digest.size() == digits && digest.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_digest ? digest : std::string_view();
}

wire::Signer signer_of(const net::Head& request, std::optional<std::string_view> body,
                       std::span<const AccessKey> keys) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const std::string_view credential = credential_of(request);
  if (credential.starts_with(wire::bearer_token_prefix)) return wire::verify_bearer_token(credential, keys, now);
  if (!credential.starts_with(wire::sigv4_scheme)) {
    return wire::Problem{401, "missing_credentials",
                         "The gateway has access_keys. Sign the request with one, or send a SageMaker bearer token."};
  }
  const auto field = [&request](std::string_view name) { return joined_values(request.fields, name); };
  const wire::SignedRequest given{.method = request.method,
                                  .target = request.target,
                                  .authorization = credential,
                                  .field = field,
                                  .body = body.value_or(""),
                                  .body_digest = body ? std::string_view() : declared_digest(request)};
  const bool can_verify = body || !given.body_digest.empty();
  return can_verify ? wire::verify_signature(given, keys, now) : wire::alleged_signer(given, keys, now);
}

using Authenticated = Result<const config::Tenant*, wire::Problem>;

// Its time depends on the length of what the client gave, and on nothing of the key.
bool is_same_key(std::string_view given, std::string_view key) {
  const bool same_size = given.size() == key.size();
  const std::string_view compared = same_size ? key : given;
  const bool same_bytes = CRYPTO_memcmp(given.data(), compared.data(), given.size()) == 0;
  return same_size && same_bytes;
}

Authenticated holder_of(std::string_view key, std::span<const config::Tenant> tenants) {
  constexpr std::size_t key_bytes_max = 8192;
  if (key.empty()) {
    return wire::Problem{401, "missing_credentials",
                         "The gateway has tenants. Send a tenant's key as a bearer token or in x-api-key."};
  }
  const config::Tenant* holder = nullptr;
  const auto is_given = [key](const std::string& known) { return is_same_key(key, known); };
  for (const config::Tenant& tenant : tenants) {
    if (key.size() <= key_bytes_max && tenant.has_key(is_given)) holder = &tenant;
  }
  if (holder == nullptr) return wire::Problem{401, "invalid_api_key", "The key belongs to no tenant of this gateway."};
  return holder;
}

Authenticated signing_tenant(const net::Head& request, std::optional<std::string_view> body,
                             std::span<const config::Tenant> tenants) {
  std::vector<AccessKey> keys;
  std::vector<const config::Tenant*> holders;
  for (const config::Tenant& tenant : tenants) {
    keys.insert(keys.end(), tenant.access_keys.begin(), tenant.access_keys.end());
    holders.resize(keys.size(), &tenant);
  }
  const auto signer = signer_of(request, body, keys);
  if (!signer) return signer.error();
  if (!body && credential_of(request).starts_with(wire::sigv4_scheme) && declared_digest(request).empty()) {
    return static_cast<const config::Tenant*>(nullptr);
  }
  return holders[static_cast<std::size_t>(*signer - keys.data())];
}

bool is_of_aws(std::string_view credential) {
  return credential.starts_with(wire::sigv4_scheme) || credential.starts_with(wire::bearer_token_prefix);
}

}  // namespace

Authenticated authenticate(const net::Head& request, std::optional<std::string_view> body,
                           const config::Settings& settings) {
  if (!settings.tenants.empty()) {
    const std::string_view credential = credential_of(request);
    return is_of_aws(credential) ? signing_tenant(request, body, settings.tenants)
                                 : holder_of(credential, settings.tenants);
  }
  if (!settings.access_keys.empty()) {
    if (const auto signer = signer_of(request, body, settings.access_keys); !signer) return signer.error();
  }
  return static_cast<const config::Tenant*>(nullptr);
}

bool signs_body(const net::Head& request, const config::Settings& settings) {
  return (!settings.access_keys.empty() || !settings.tenants.empty()) &&
         credential_of(request).starts_with(wire::sigv4_scheme);
}

bool is_unproven(const net::Head& request, const config::Settings& settings) {
  return signs_body(request, settings) && declared_digest(request).empty();
}

bool has_credentials(const net::Head& request) { return !credential_of(request).empty(); }

bool presents_key(const net::Head& request, std::string_view key) {
  return is_same_key(credential_of(request), key) || is_same_key(request.fields.find("x-api-key").value_or(""), key);
}

const AccessKey* verified_signer(const net::Head& request, std::string_view body, const config::Settings& settings) {
  if (settings.access_keys.empty()) return nullptr;
  const auto signer = signer_of(request, body, settings.access_keys);
  return signer ? *signer : nullptr;
}

bool withholds_credentials(const net::Head& request, const config::Settings& settings) {
  return !settings.access_keys.empty() || !settings.tenants.empty() || is_of_aws(credential_of(request));
}

}  // namespace warmroute::apis
