#include "config/conflicts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/version.hpp"
#include "config/replicas.hpp"
#include "config/router_declaration.hpp"
#include "config/spelling.hpp"

namespace warmroute::config {
namespace {

// That of the entry, or of the map itself where the key was left out.
Place place_of(const Node& map, std::string_view key) {
  const auto* entry = map.find(key);
  return entry == nullptr ? map.place : entry->place;
}

// A flag or a variable may override the file's choice.
void check_one_source(const Node& map, const std::string& secret, Mistakes& mistakes) {
  const auto* file = map.find(secret + "_file");
  if (file == nullptr || !file->place.origin.empty() || map.find(secret + "_env") == nullptr) return;
  mistakes.add(file->place, fmt::format("give either {0}_env or {0}_file, not both", secret));
}

void check_tls(const TlsSettings& tls, bool needs_identity, const Place& place, Mistakes& mistakes) {
  if (tls.cert_file.empty() != tls.key_file.empty() || (needs_identity && tls.cert_file.empty())) {
    mistakes.add(place, "tls needs both cert_file and key_file");
  }
  if (!tls.verify && !tls.ca_file.empty()) mistakes.add(place, "ca_file has no effect with verify: false; drop one");
}

bool is_wildcard(const std::string& host) { return host == "0.0.0.0" || host == "::"; }

bool is_this_machine(const std::string& host) {
  return is_wildcard(host) || host == "localhost" || host == "127.0.0.1" || host == "::1";
}

bool is_same_host(const std::string& a, const std::string& b) {
  return a == b || (a == "localhost" && b == "127.0.0.1") || (a == "127.0.0.1" && b == "localhost");
}

bool compete(const HostPort& a, const HostPort& b) {
  return a.port == b.port && a.port != 0 &&
         (is_same_host(a.host, b.host) || is_wildcard(a.host) || is_wildcard(b.host));
}

void check_picker(const Settings& settings, const Node& node, Mistakes& mistakes) {
  const EndpointPicker& picker = settings.endpoint_picker;
  const Place place = place_of(node, "listen");
  if (!built_in().grpc) {
    mistakes.add(place,
                 "this warmroute was built without gRPC; drop endpoint_picker, or build with -DWARMROUTE_GRPC=ON");
  }
  if (compete(picker.listen, settings.listen) || compete(picker.listen, settings.admin)) {
    mistakes.add(place,
                 fmt::format("port {} is taken by listen or admin; give the picker another", picker.listen.port));
  }
  check_tls(picker.tls, /*needs_identity=*/node.find("tls") != nullptr, place_of(node, "tls"), mistakes);
}

void check_shared_state(const SharedState& shared, const Node& node, Mistakes& mistakes) {
  for (const char* secret : {"password", "secret"}) check_one_source(node, secret, mistakes);
  check_tls(shared.tls, /*needs_identity=*/false, place_of(node, "tls"), mistakes);
  if (shared.enabled() && !shared.redis.secure && node.find("tls") != nullptr) {
    mistakes.add(place_of(node, "tls"), "tls has no effect with redis://; write rediss://, or drop tls");
  }
}

class Checker {
 public:
  Checker(const Settings& settings, Mistakes& mistakes) : settings_(&settings), mistakes_(&mistakes) {}

  // A value that failed to parse is empty, and has been reported already.
  void check_pool(const Pool& pool, const Node& node) {
    if (!pool.name.empty()) claim("pool name", pool.name, place_of(node, "name"));
    check_variant(pool, node);
    check_one_source(node, "api_key", *mistakes_);
    check_tls(pool.tls, /*needs_identity=*/false, place_of(node, "tls"), *mistakes_);
    check_source(pool, node);
    const auto* backends = node.find("backends");
    if (backends == nullptr || backends->kind != Node::Kind::list) return;
    const auto prefills = [](const Backend& backend) { return backend.role == Role::prefill; };
    if (!pool.discovers() && !pool.backends.empty() && std::ranges::all_of(pool.backends, prefills)) {
      mistakes_->add(backends->place, "every backend has role: prefill; add one with role: decode to the same pool");
    }
    for (std::size_t i = 0; i < pool.backends.size(); ++i) {
      check_backend(pool.backends[i], backends->children[i]);
      check_replicas(pool, pool.backends[i], backends->children[i]);
    }
  }

  void check_access_key(const AccessKey& key, const Node& node) {
    if (key.id.empty()) return;
    claim("access key", key.id, place_of(node, "id"));
    check_one_source(node, "secret", *mistakes_);
    if (node.find("secret_env") == nullptr && node.find("secret_file") == nullptr) {
      mistakes_->add(node.place, "an access key needs secret_env or secret_file");
    }
  }

  void check_tenant(const Tenant& tenant, const Node& node) {
    if (tenant.name.empty()) return;
    claim("tenant", tenant.name, place_of(node, "name"));
    check_one_source(node, "api_key", *mistakes_);
    const bool has_one_key = node.find("api_key_env") != nullptr || node.find("api_key_file") != nullptr;
    if (!has_one_key && tenant.api_keys.empty() && tenant.access_keys.empty()) {
      mistakes_->add(node.place, "a tenant needs api_key_env, api_key_file, api_keys or access_keys");
    }
    for (std::size_t i = 0; i < tenant.api_keys.size(); ++i) {
      const Node& key = node.find("api_keys")->children[i];
      if (key.kind == Node::Kind::map && key.children.size() != 1)
        mistakes_->add(key.place, "each of api_keys needs either env or file");
    }
    for (std::size_t i = 0; i < tenant.access_keys.size(); ++i) {
      check_access_key(tenant.access_keys[i], node.find("access_keys")->children[i]);
    }
    const auto shares_a_key = [&tenant](const Tenant& other) {
      return &other == &tenant || other.has_key([&tenant](const std::string& key) {
        return !key.empty() && tenant.has_key([&key](const std::string& own) { return own == key; });
      });
    };
    const Tenant& first = *std::ranges::find_if(settings_->tenants, shares_a_key);
    if (&first != &tenant) {
      mistakes_->add(node.place, fmt::format("{} has the same key as {}; give each its own", tenant.name, first.name));
    }
    if (node.find("models") != nullptr && tenant.models.empty()) {
      mistakes_->add(place_of(node, "models"), "models names no model; leave it out to allow all");
    }
    if (tenant.model_units <= 0) mistakes_->add(place_of(node, "model_units"), "model_units must be above 0");
  }

  void check_cascade(const Cascade& cascade, const Node& node) {
    if (!cascade.name.empty()) claim("cascade name", cascade.name, place_of(node, "name"));
    if (!cascade.small_model.empty() && cascade.small_model == cascade.large_model) {
      mistakes_->add(place_of(node, "large_model"), "small_model and large_model are the same; name two models");
    }
    for (const auto& [key, model] :
         {std::pair("small_model", cascade.small_model), std::pair("large_model", cascade.large_model)}) {
      if (!model.starts_with(cascade_prefix) && !model.starts_with(router_prefix)) continue;
      mistakes_->add(place_of(node, key), fmt::format("{} must be a model that an engine serves", key));
    }
  }

 private:
  void check_source(const Pool& pool, const Node& node) {
    const auto* dns = node.find("dns");
    const auto* service = node.find("kubernetes");
    if (dns != nullptr && service != nullptr) mistakes_->add(dns->place, "give either kubernetes or dns, not both");
    if (dns != nullptr || service != nullptr) {
      const auto feeds = check_feeds(pool, Backend{}, {});
      if (!feeds) mistakes_->add(place_of(node, "kv_events_port"), feeds.error().message);
      return;
    }
    // A misspelt key has been reported already.
    const auto means_source = [](const Node& entry) {
      return closest(entry.key, {"backends", "kubernetes", "dns"}).has_value();
    };
    const auto* backends = node.find("backends");
    if (backends == nullptr && node.kind == Node::Kind::map && std::ranges::none_of(node.children, means_source)) {
      mistakes_->add(node.place,
                     R"(a pool needs "backends", "kubernetes" or "dns"; with "backends: []" it starts empty)");
    }
    if (backends != nullptr && pool.backends.empty() && !backends->place.origin.empty()) {
      mistakes_->add(backends->place, "a pool needs at least one backend");
    }
  }

  void check_variant(const Pool& pool, const Node& node) {
    for (const char* key : {"policy", "prefix_length", "concurrency_threshold"}) {
      const auto* own = node.find(key);
      if (own == nullptr || !own->place.origin.empty() || node.find("RoutingConfig") == nullptr) continue;
      mistakes_->add(own->place, fmt::format("give either {} or RoutingConfig, not both", key));
    }
    const auto is_twin = [&](const Pool& other) {
      return other.name != pool.name && other.endpoint == pool.endpoint && other.variant == pool.variant;
    };
    if (std::ranges::any_of(settings_->pools, is_twin)) {
      claim(fmt::format("variant of {}", pool.endpoint), pool.variant, place_of(node, "variant"));
    }
    const auto takes_traffic = [&](const Pool& other) { return other.endpoint == pool.endpoint && other.weight > 0; };
    if (std::ranges::none_of(settings_->pools, takes_traffic)) {
      mistakes_->add(place_of(node, "weight"), fmt::format("no variant of {} has a weight above 0", pool.endpoint));
    }
  }

  void check_backend(const Backend& backend, const Node& node) {
    if (!backend.name.empty()) claim("backend name", backend.name, place_of(node, "name"));
    if (backend.url.address.host.empty()) return;
    const auto place = place_of(node, "url");
    claim("backend", to_string(backend.url), place);
    for (const auto& [key, own] : {std::pair("listen", settings_->listen), std::pair("admin", settings_->admin)}) {
      if (!reaches(backend.url.address, own)) continue;
      mistakes_->add(place, fmt::format("{0} is the gateway's own {1} address; give --{1} another port",
                                        to_string(backend.url.address), key));
    }
  }

  void check_replicas(const Pool& pool, const Backend& backend, const Node& node) {
    if (backend.url.address.host.empty() || backend.name.empty()) return;
    for (const Replica& replica : replicas_of(pool, backend)) {
      if (replica.rank) claim("backend name", replica.name, place_of(node, "name"));
    }
    if (node.find("kv_events") != nullptr && backend.kv_events.port == 0) return;
    const auto feeds = check_feeds(pool, backend, settings_->pools);
    if (!feeds) mistakes_->add(place_of(node, "kv_events"), feeds.error().message);
  }

  void claim(std::string_view what, const std::string& value, const Place& place) {
    const auto [first, is_new] = claims_.emplace(fmt::format("{} \"{}\"", what, value), place);
    if (is_new) return;
    mistakes_->add(place,
                   fmt::format("duplicate {}; it is also at {}", first->first, mistakes_->describe(first->second)));
  }

  const Settings* settings_;
  Mistakes* mistakes_;
  std::map<std::string, Place> claims_;
};

}  // namespace

bool reaches(const HostPort& target, const HostPort& listener) {
  return compete(target, listener) && (is_this_machine(target.host) || target.host == listener.host);
}

Result<> check_api_server(const Settings& settings) {
  const auto needs_it = [](const Pool& pool) { return !pool.kubernetes.name.empty(); };
  const auto pool = std::ranges::find_if(settings.pools, needs_it);
  if (pool == settings.pools.end() || !settings.kubernetes.server.address.host.empty()) return {};
  return Error{
      fmt::format("pool {} needs the Kubernetes API, and KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT do not "
                  "name it; run in a pod, or give kubernetes.api_server",
                  pool->name)};
}

void report_conflicts(const Settings& settings, const Node& root, Mistakes& mistakes) {
  if (compete(settings.listen, settings.admin)) {
    mistakes.add(place_of(root, root.find("admin") == nullptr ? "listen" : "admin"),
                 fmt::format("listen and admin both use port {}; give one of them another", settings.admin.port));
  }
  report_router_conflicts(settings, root, mistakes);
  check_one_source(root, "admin_token", mistakes);
  check_tls(settings.tls, /*needs_identity=*/root.find("tls") != nullptr, place_of(root, "tls"), mistakes);
  check_tls(settings.admin_tls, /*needs_identity=*/root.find("admin_tls") != nullptr, place_of(root, "admin_tls"),
            mistakes);
  if (const auto* picker = root.find("endpoint_picker")) check_picker(settings, *picker, mistakes);
  if (const auto* shared = root.find("shared_state")) check_shared_state(settings.shared_state, *shared, mistakes);
  Checker checker(settings, mistakes);
  for (std::size_t i = 0; i < settings.access_keys.size(); ++i) {
    checker.check_access_key(settings.access_keys[i], root.find("access_keys")->children[i]);
  }
  check_one_source(root, "salt_secret", mistakes);
  if (root.find("tenants") != nullptr && settings.tenants.empty() && mistakes.empty()) {
    mistakes.add(place_of(root, "tenants"), "tenants names nobody; leave it out to serve without keys");
  }
  if (!settings.tenants.empty() && !settings.access_keys.empty()) {
    mistakes.add(place_of(root, "access_keys"), "with tenants, list each access key under its tenant");
  }
  for (std::size_t i = 0; i < settings.tenants.size(); ++i) {
    checker.check_tenant(settings.tenants[i], root.find("tenants")->children[i]);
  }
  for (std::size_t i = 0; i < settings.cascades.size(); ++i) {
    checker.check_cascade(settings.cascades[i], root.find("cascades")->children[i]);
  }
  for (std::size_t i = 0; i < settings.pools.size(); ++i) {
    checker.check_pool(settings.pools[i], root.find("pools")->children[i]);
  }
}

}  // namespace warmroute::config
