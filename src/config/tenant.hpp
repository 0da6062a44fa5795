#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/access_key.hpp"
#include "base/hash.hpp"

namespace warmroute::config {

enum class TenantClass : std::uint8_t { interactive, batch };

// The public names, in the order of TenantClass.
inline constexpr std::array<std::string_view, 2> tenant_class_names{"interactive", "batch"};

struct ApiKey {
  std::string value;

  bool operator==(const ApiKey&) const = default;
};

struct Tenant {
  std::string name;
  std::string api_key;             // the value; empty for none
  std::vector<ApiKey> api_keys{};  // beside that one
  std::vector<AccessKey> access_keys;
  std::vector<std::string> models;  // empty for all
  std::string cache_group;          // empty for a cache of its own
  double model_units = 1;
  double max_model_units = 0;  // 0 for no cap
  TenantClass service_class = TenantClass::interactive;
  std::string cache_salt;  // derived and secret: see salts.hpp

  // What stands for the tenant in a Fingerprint.
  [[nodiscard]] Hash id() const { return hash_bytes(name); }
  [[nodiscard]] bool has_key(const auto& is_it) const {
    return (!api_key.empty() && is_it(api_key)) || std::ranges::any_of(api_keys, is_it, &ApiKey::value);
  }

  bool operator==(const Tenant&) const = default;
};

// `tenant` is null where there are no tenants.
inline bool may_use(const Tenant* tenant, std::string_view model) {
  return tenant == nullptr || tenant->models.empty() || std::ranges::count(tenant->models, model) > 0;
}

}  // namespace warmroute::config
