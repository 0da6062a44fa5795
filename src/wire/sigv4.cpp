#include "wire/sigv4.hpp"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ctime>
#include <optional>
#include <utility>
#include <vector>

#include "base/percent.hpp"

namespace warmroute::wire {
namespace {

using std::chrono::seconds;
using std::chrono::sys_seconds;
using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

constexpr seconds skew_max = std::chrono::minutes(15);
constexpr seconds token_lifetime_max = std::chrono::hours(12);
constexpr std::ptrdiff_t signed_fields_max = 100;  // each is looked for among all that were sent
constexpr std::string_view scope_end = "/sagemaker/aws4_request";

// What both schemes say, in a header or in a query.
struct Claim {
  std::string credential;  // KEY/yyyymmdd/REGION/sagemaker/aws4_request
  std::string date;
  std::string signature;
  seconds lifetime;
};

Problem invalid(std::string message) { return {403, "invalid_signature", std::move(message)}; }

std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_hex(std::string_view text) {
  Digest digest{};
  SHA256(bytes_of(text), text.size(), digest.data());
  return hex(digest);
}

Digest hmac(std::span<const unsigned char> key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(), digest.data(), nullptr);
  return digest;
}

std::string canonical(Query query) {
  for (auto& [name, value] : query) {
    name = percent_encoded(name);
    value = percent_encoded(value);
  }
  std::ranges::sort(query);
  std::string text;
  for (const auto& [name, value] : query) text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  return text;
}

std::string with_single_spaces(std::string text) {
  std::ranges::replace(text, '\t', ' ');
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(), text.end());
  return text;
}

// The value of `name=` in an Authorization field.
std::string_view parameter(std::string_view authorization, std::string_view name) {
  const std::size_t at = authorization.find(name);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = authorization.substr(at + name.size());
  return rest.substr(0, rest.find_first_of(", "));
}

std::optional<Problem> check_time(const Claim& claim, sys_seconds now) {
  std::tm parts{};
  const char* end = strptime(claim.date.c_str(), "%Y%m%dT%H%M%SZ", &parts);
  if (end == nullptr || *end != '\0') return invalid("X-Amz-Date is missing, or not like 20260101T120000Z.");
  const sys_seconds signed_at{seconds(timegm(&parts))};
  if (signed_at <= now + skew_max && now <= signed_at + claim.lifetime) return std::nullopt;
  return Problem{403, "expired_signature",
                 "The signature has expired, or is from the future. Sign again, and check both machines' clocks."};
}

Signer key_named(const Claim& claim, std::span<const AccessKey> keys, sys_seconds now) {
  std::string_view scope = claim.credential;
  const auto key = std::ranges::find(keys, take_until(scope, '/'), &AccessKey::id);
  if (key == keys.end())
    return Problem{403, "unknown_access_key", "The access key is not among the gateway's access_keys."};
  if (auto untimely = check_time(claim, now)) return std::move(*untimely);
  if (!scope.starts_with(claim.date.substr(0, 8) + '/') || !scope.ends_with(scope_end)) {
    return invalid("The credential must be scoped to the day of X-Amz-Date and to the service \"sagemaker\".");
  }
  return &*key;
}

Signer verify(const Claim& claim, std::string_view canonical_request, std::span<const AccessKey> keys,
              sys_seconds now) {
  auto key = key_named(claim, keys, now);
  if (!key) return key;
  const std::string_view scope = std::string_view(claim.credential).substr((*key)->id.size() + 1);
  const std::string secret = "AWS4" + (*key)->secret;
  std::string_view parts = scope;
  Digest signing_key = hmac({bytes_of(secret), secret.size()}, take_until(parts, '/'));
  while (!parts.empty()) signing_key = hmac(signing_key, take_until(parts, '/'));
  const std::string expected = hex(
      hmac(signing_key, fmt::format("{}\n{}\n{}\n{}", sigv4_scheme, claim.date, scope, sha256_hex(canonical_request))));
  if (claim.signature.size() != expected.size() ||
      CRYPTO_memcmp(claim.signature.data(), expected.data(), expected.size()) != 0) {
    return invalid(
        "The signature does not match. Check the secret key, and that no proxy on the way changes the path, "
        "the body, Host or another signed header.");
  }
  return key;
}

Claim claim_of(const SignedRequest& request) {
  return {.credential = std::string(parameter(request.authorization, "Credential=")),
          .date = request.field("x-amz-date"),
          .signature = std::string(parameter(request.authorization, "Signature=")),
          .lifetime = skew_max};
}

std::string base64_decoded(std::string_view text) {
  std::string bytes(text.size(), '\0');
  if (text.size() % 4 != 0 || EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), bytes_of(text),
                                              static_cast<int>(text.size())) < 0) {
    return {};
  }
  return bytes.substr(0, bytes.find('\0'));  // padding decodes to zeros, and a URL has none
}

}  // namespace

Signer verify_signature(const SignedRequest& request, std::span<const AccessKey> keys, sys_seconds now) {
  const Claim claim = claim_of(request);
  const std::string_view names = parameter(request.authorization, "SignedHeaders=");
  if (std::ranges::count(names, ';') >= signed_fields_max) {
    return invalid(fmt::format("SignedHeaders may name {} headers at most. Sign fewer.", signed_fields_max));
  }
  std::string fields;
  bool signs_host = false;
  std::string_view last_name;
  for (std::string_view rest = names; !rest.empty();) {
    const std::string_view name = take_until(rest, ';');
    if (name <= std::exchange(last_name, name)) return invalid("SignedHeaders must be sorted, with no name twice.");
    signs_host = signs_host || name == "host";
    fields += fmt::format("{}:{}\n", name, with_single_spaces(request.field(name)));
  }
  if (!signs_host) return invalid("Authorization needs Credential, Signature, and SignedHeaders with \"host\".");

  const std::string digest = request.body_digest.empty() ? sha256_hex(request.body) : std::string(request.body_digest);
  const std::string_view path = request.target.substr(0, request.target.find('?'));
  return verify(claim,
                fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, percent_encoded(path, "/"),
                            canonical(query_of(request.target)), fields, names, digest),
                keys, now);
}

Signer alleged_signer(const SignedRequest& request, std::span<const AccessKey> keys, sys_seconds now) {
  return key_named(claim_of(request), keys, now);
}

Signer verify_bearer_token(std::string_view token, std::span<const AccessKey> keys, sys_seconds now) {
  const std::string url =
      token.starts_with(bearer_token_prefix) ? base64_decoded(token.substr(bearer_token_prefix.size())) : "";
  Query query = query_of(url);
  const auto value_of = [&query](std::string_view name) {
    const auto found = std::ranges::find(query, name, &Query::value_type::first);
    return found == query.end() ? std::string() : found->second;
  };
  const std::string expires = value_of("X-Amz-Expires");
  std::uint32_t lifetime = 0;
  std::from_chars(expires.data(), expires.data() + expires.size(), lifetime);
  if (value_of("Action") != "CallWithBearerToken" || lifetime == 0 || seconds(lifetime) > token_lifetime_max) {
    return invalid("This is not a SageMaker bearer token with a lifetime of up to 12 hours. Generate a new one.");
  }
  const Claim claim{.credential = value_of("X-Amz-Credential"),
                    .date = value_of("X-Amz-Date"),
                    .signature = value_of("X-Amz-Signature"),
                    .lifetime = seconds(lifetime)};
  // Both are added after signing.
  std::erase_if(query, [](const auto& entry) { return entry.first == "X-Amz-Signature" || entry.first == "Version"; });
  return verify(
      claim,
      fmt::format("POST\n/\n{}\nhost:sagemaker.amazonaws.com\n\nhost\n{}", canonical(std::move(query)), sha256_hex("")),
      keys, now);
}

}  // namespace warmroute::wire
