#include "features/response_cache/key.hpp"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "apis/credentials.hpp"
#include "features/response_cache/stateless.hpp"
#include "prompt/json_tree.hpp"

namespace warmroute::features {
namespace {

// An engine, or a proxy before it, may act on any header. So all count but these, which frame or trace a request.
constexpr auto incidental_fields = std::to_array<std::string_view>({"accept-encoding",
                                                                    "b3",
                                                                    "baggage",
                                                                    "cache-control",
                                                                    "content-length",
                                                                    "date",
                                                                    "expect",
                                                                    "forwarded",
                                                                    "idempotency-key",
                                                                    "keep-alive",
                                                                    "pragma",
                                                                    "sentry-trace",
                                                                    "traceparent",
                                                                    "tracestate",
                                                                    "transfer-encoding",
                                                                    "user-agent",
                                                                    "x-amzn-sagemaker-inference-id",
                                                                    "x-amzn-trace-id",
                                                                    "x-client-request-id",
                                                                    "x-cloud-trace-context",
                                                                    "x-correlation-id",
                                                                    "x-forwarded-for",
                                                                    "x-real-ip",
                                                                    "x-request-id"});
constexpr auto incidental_prefixes =
    std::to_array<std::string_view>({"amz-sdk-", "x-b3-", "x-datadog-", "x-stainless-"});
// These change with each signature. Once that is verified, its signer stands for them.
constexpr auto signature_fields =
    std::to_array<std::string_view>({"authorization", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token"});

class RequestDigest {
 public:
  // With its length, so that no two lists of parts give the same bytes.
  void add(std::string_view part) {
    const std::uint64_t size = part.size();
    sound_ = sound_ && EVP_DigestUpdate(context_.get(), &size, sizeof size) == 1 &&
             EVP_DigestUpdate(context_.get(), part.data(), part.size()) == 1;
  }

  std::optional<pool::ResponseCache::Key> finish() {
    pool::ResponseCache::Key key{};
    if (!sound_ || EVP_DigestFinal_ex(context_.get(), key.data(), nullptr) != 1) return std::nullopt;
    return key;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  bool sound_ = context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1;
};

bool is_json_zero(std::string_view json) {
  double value = 1;
  const char* const end = json.data() + json.size();
  return std::from_chars(json.data(), end, value).ptr == end && value == 0;
}

bool is_json_unset(std::string_view json) {
  return json.empty() || json == "null" || json == "false" || is_json_zero(json);
}

bool is_deterministic(prompt::Api api, std::string_view body) {
  // The last two are llama.cpp's, and sample even at temperature 0.
  constexpr auto names =
      std::to_array<std::string_view>({"temperature", "store", "background", "dynatemp_range", "xtc_probability"});
  std::array<std::string_view, names.size()> values;
  if (!prompt::JsonTree().locate(body, names, values)) return false;
  const bool stores = api == prompt::Api::responses ? values[1] != "false" : !is_json_unset(values[1]);
  return is_json_zero(values[0]) && !stores && std::all_of(values.begin() + 2, values.end(), is_json_unset);
}

bool is_incidental(std::string_view name, std::string_view value) {
  if (name == "connection") {
    return net::equals_ignoring_case(value, "keep-alive") || net::equals_ignoring_case(value, "close");
  }
  return std::ranges::count(incidental_fields, name) > 0 ||
         std::ranges::any_of(incidental_prefixes, [name](auto prefix) { return name.starts_with(prefix); });
}

void add_fields(RequestDigest& digest, const net::Fields& fields, bool signer_known) {
  std::multimap<std::string, std::string_view> counted;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto field = fields[index];
    std::string name(field.name);
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (is_incidental(name, field.value) || (signer_known && std::ranges::count(signature_fields, name) > 0)) continue;
    counted.emplace(std::move(name), field.value);
  }
  for (const auto& [name, value] : counted) {
    digest.add(name);
    digest.add(value);
  }
}

// Who asks, as far as the gateway has verified it. Every kind of identity belongs here, a tenant's too.
// Credentials that only the engine checks are among the fields.
bool add_caller(RequestDigest& digest, const net::Replier& client, std::string_view body,
                const config::Settings& settings, const config::Tenant* tenant) {
  digest.add(tenant == nullptr ? std::string_view() : tenant->name);
  const AccessKey* signer = apis::verified_signer(client.request(), body, settings);
  digest.add(signer == nullptr ? std::string_view() : signer->id);
  digest.add(signer == nullptr ? std::string_view() : signer->secret);
  digest.add(client.certificate_digest());
  return signer != nullptr || settings.access_keys.empty();
}

}  // namespace

std::optional<pool::ResponseCache::Key> repeat_key(const net::Replier& client, const apis::Route& route,
                                                   std::string_view body, const config::Settings& settings,
                                                   const config::Tenant* tenant) {
  const net::Head& request = client.request();
  if (route.is_native) return std::nullopt;  // its temperature is elsewhere
  if (!route.generates() || has_cache_directive(request, "no-store") || !is_deterministic(route.api, body)) {
    return std::nullopt;
  }
  if (!is_stateless(route.api, request.fields, body)) return std::nullopt;
  RequestDigest digest;
  if (!add_caller(digest, client, body, settings, tenant)) return std::nullopt;
  digest.add(request.method);
  digest.add(request.target);
  digest.add(body);
  add_fields(digest, request.fields, /*signer_known=*/tenant != nullptr || !settings.access_keys.empty());
  return digest.finish();
}

bool wants_fresh_answer(const net::Head& request) {
  return has_cache_directive(request, "no-cache") || has_cache_directive(request, "max-age=0") ||
         net::lists_token(request.fields.find("pragma").value_or(""), "no-cache");
}

bool has_cache_directive(const net::Head& head, std::string_view directive) {
  for (std::size_t index = 0; index < head.fields.size(); ++index) {
    const auto field = head.fields[index];
    if (!net::equals_ignoring_case(field.name, "cache-control")) continue;
    // Not lists_token, which stops at the first "=".
    for (std::string_view rest = field.value; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find_first_of(", \t"));
      if (net::equals_ignoring_case(word, directive)) return true;
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    }
  }
  return false;
}

}  // namespace warmroute::features
