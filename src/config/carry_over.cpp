#include "config/carry_over.hpp"

#include <fmt/core.h>

#include <algorithm>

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

bool lists(const Pool& pool, const Backend& backend) { return find_in(pool, backend.url, &Backend::url) != nullptr; }

const Pool& named(const std::vector<Pool>& pools, const std::string& name) {
  static const Pool none;
  const auto found = std::ranges::find(pools, name, &Pool::name);
  return found == pools.end() ? none : *found;
}

void keep_changes_by_hand(const Pool& declared, const Pool& running, Pool& pool, const std::vector<Pool>& loaded) {
  auto backends = pool.backends;
  std::erase_if(backends, [&](const Backend& each) { return lists(declared, each) && !lists(running, each); });
  for (Backend backend : running.backends) {
    if (lists(declared, backend) || find_backend(loaded, backend.url) != nullptr) continue;
    backend.name.clear();
    backend.name_is_generated = true;  // so it keeps its name, unless the file gives that to another
    backends.push_back(std::move(backend));
  }
  if (!backends.empty() || pool.discovers()) pool.backends = std::move(backends);
}

template <class Visit>
void for_each_unnamed(std::vector<Pool>& pools, Visit visit) {
  for (Pool& pool : pools) {
    for (Backend& backend : pool.backends) {
      if (backend.name_is_generated) visit(pool, backend);
    }
  }
}

}  // namespace

std::vector<Pool> carry_over(const std::vector<Pool>& declared, const std::vector<Pool>& running,
                             std::vector<Pool> loaded) {
  for (Pool& pool : loaded) keep_changes_by_hand(named(declared, pool.name), named(running, pool.name), pool, loaded);

  for_each_unnamed(loaded, [](const Pool&, Backend& backend) { backend.name.clear(); });
  for_each_unnamed(loaded, [&](const Pool& pool, Backend& backend) {
    const auto* before = find_in(named(running, pool.name), backend.url, &Backend::url);
    if (before != nullptr && find_backend(loaded, before->name) == nullptr) backend.name = before->name;
  });
  for_each_unnamed(loaded, [&](const Pool& pool, Backend& backend) {
    if (backend.name.empty()) backend.name = unused_name(pool.name, loaded, running);
  });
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
  keep("threads", &Settings::threads);
  keep("record", &Settings::record);
  keep("state_file", &Settings::state_file);
  keep("takeover_socket", &Settings::takeover_socket);
  keep("endpoint_picker", &Settings::endpoint_picker);
  return keys;
}

}  // namespace warmroute::config
