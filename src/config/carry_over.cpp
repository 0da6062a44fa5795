#include "config/carry_over.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <unordered_map>
#include <unordered_set>

namespace warmroute::config {
namespace {

template <class Key>
const Backend* find_in(const Pool& pool, const Key& key, Key Backend::* member) {
  const auto found = std::ranges::find(pool.backends, key, member);
  return found == pool.backends.end() ? nullptr : &*found;
}

template <class Key>
const Backend* find_in(const std::vector<Pool>& pools, const Key& key, Key Backend::* member) {
  for (const Pool& pool : pools) {
    if (const auto* found = find_in(pool, key, member)) return found;
  }
  return nullptr;
}

using NamesByUrl = std::unordered_map<std::string, std::string>;

NamesByUrl names_in(std::span<const Pool> pools) {
  NamesByUrl names;
  for (const Pool& pool : pools) {
    for (const Backend& backend : pool.backends) names.emplace(to_string(backend.url), backend.name);
  }
  return names;
}

NamesByUrl names_in(const Pool& pool) { return names_in(std::span(&pool, 1)); }

bool lists(const NamesByUrl& names, const Backend& backend) { return names.contains(to_string(backend.url)); }

const Pool& named(const std::vector<Pool>& pools, const std::string& name) {
  static const Pool none;
  const auto found = std::ranges::find(pools, name, &Pool::name);
  return found == pools.end() ? none : *found;
}

void keep_changes_by_hand(const NamesByUrl& declared, const Pool& running, Pool& pool, const NamesByUrl& loaded) {
  const NamesByUrl kept = names_in(running);
  auto backends = pool.backends;
  std::erase_if(backends, [&](const Backend& each) { return lists(declared, each) && !lists(kept, each); });
  for (Backend backend : running.backends) {
    if (lists(declared, backend) || lists(loaded, backend)) continue;
    backend.name.clear();
    backend.name_is_generated = true;  // so it keeps its name, unless the file gives that to another
    backends.push_back(std::move(backend));
  }
  if (!backends.empty() || pool.discovers()) pool.backends = std::move(backends);
}

void name_the_rest(Pool& pool, std::unordered_set<std::string>& taken) {
  std::size_t number = 0;
  for (Backend& backend : pool.backends) {
    while (backend.name.empty()) {
      const auto name = fmt::format("{}-{}", pool.name, ++number);
      if (taken.insert(name).second) backend.name = name;
    }
  }
}

// A generated name stays with its URL, unless the file gives it to another. A new one is none that was in use.
void renew_generated_names(std::vector<Pool>& pools, const std::vector<Pool>& running) {
  std::unordered_set<std::string> taken;
  for (const Pool& pool : pools) {
    for (const Backend& backend : pool.backends) {
      if (!backend.name_is_generated) taken.insert(backend.name);
    }
  }
  for (Pool& pool : pools) {
    const NamesByUrl earlier = names_in(named(running, pool.name));
    for (Backend& backend : pool.backends) {
      if (!backend.name_is_generated) continue;
      const auto before = earlier.find(to_string(backend.url));
      backend.name = before != earlier.end() && taken.insert(before->second).second ? before->second : "";
    }
  }
  for (const auto& [url, name] : names_in(running)) taken.insert(name);
  for (Pool& pool : pools) name_the_rest(pool, taken);
}

}  // namespace

std::vector<Pool> carry_over(const std::vector<Pool>& declared, const std::vector<Pool>& running,
                             std::vector<Pool> loaded) {
  const NamesByUrl in_file = names_in(loaded);
  for (Pool& pool : loaded)
    keep_changes_by_hand(names_in(named(declared, pool.name)), named(running, pool.name), pool, in_file);
  renew_generated_names(loaded, running);
  return loaded;
}

std::string unused_name(const std::string& pool, const std::vector<Pool>& pools, const std::vector<Pool>& more) {
  for (std::size_t number = 1;; ++number) {
    auto name = fmt::format("{}-{}", pool, number);
    if (find_backend(pools, name) == nullptr && find_backend(more, name) == nullptr) return name;
  }
}

const Backend* find_backend(const std::vector<Pool>& pools, const Url& url) {
  return find_in(pools, url, &Backend::url);
}

const Backend* find_backend(const std::vector<Pool>& pools, const std::string& name) {
  return find_in(pools, name, &Backend::name);
}

std::vector<std::string> keep_until_restart(const Settings& running, Settings& loaded) {
  std::vector<std::string> keys;
  const auto keep = [&](const char* key, auto member) {
    if (loaded.*member != running.*member) keys.emplace_back(key);
    loaded.*member = running.*member;
  };
  keep("listen", &Settings::listen);
  keep("admin", &Settings::admin);
  keep("admin_tls", &Settings::admin_tls);
  keep("threads", &Settings::threads);
  keep("record", &Settings::record);
  keep("state_file", &Settings::state_file);
  keep("takeover_socket", &Settings::takeover_socket);
  keep("endpoint_picker", &Settings::endpoint_picker);
  return keys;
}

}  // namespace warmroute::config
