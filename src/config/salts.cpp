#include "config/salts.hpp"

#include <fmt/format.h>
#include <openssl/hmac.h>

#include <array>
#include <set>
#include <span>
#include <stdexcept>

namespace warmroute::config {
namespace {

constexpr std::size_t salt_bytes = 16;

// In hex, since vLLM refuses some characters in a salt.
std::string keyed_digest(std::string_view key, std::string_view text) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), reinterpret_cast<const unsigned char*>(text.data()),
           text.size(), digest.data(), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL cannot compute HMAC-SHA256");
  }
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(salt_bytes), ""));
}

std::string cache_name(const Tenant& tenant) {
  return tenant.cache_group.empty() ? "tenant " + tenant.name : "group " + tenant.cache_group;
}

// In an order that does not depend on the file's.
std::string keys_of_cache(const std::string& cache, const std::vector<Tenant>& tenants) {
  std::set<std::string_view> keys;
  for (const Tenant& tenant : tenants) {
    if (cache_name(tenant) != cache) continue;
    if (!tenant.api_key.empty() || tenant.api_keys.empty()) keys.insert(tenant.api_key);
    for (const ApiKey& key : tenant.api_keys) keys.insert(key.value);
    for (const AccessKey& key : tenant.access_keys) keys.insert(key.secret);
  }
  return fmt::format("{}", fmt::join(keys, "\n"));
}

}  // namespace

void derive_salts(Settings& settings) {
  for (Tenant& tenant : settings.tenants) {
    const std::string cache = cache_name(tenant);
    const std::string secret =
        settings.salt_secret.empty() ? keys_of_cache(cache, settings.tenants) : settings.salt_secret;
    tenant.cache_salt = keyed_digest(secret, "warmroute cache salt 1 " + cache);
  }
}

std::string engine_salt(const Tenant& tenant, std::string_view own_salt) {
  return own_salt.empty() ? tenant.cache_salt : keyed_digest(tenant.cache_salt, own_salt);
}

}  // namespace warmroute::config
