#include "runtime/found.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.hpp"
#include "config/conflicts.hpp"
#include "config/types.hpp"

namespace warmroute::runtime {
namespace {

// Leaves room in a name for the mark below.
constexpr std::size_t name_stem_bytes_max = 54;

std::string in_name_letters(std::string name) {
  std::ranges::replace_if(name, [](char c) { return !config::is_name(std::string{'a', c}); }, '-');
  return config::is_name(name.substr(0, 1)) ? name : "pod" + name;
}

// The mark is the same on every gateway.
std::string marked_name(const pool::FoundBackend& backend, const std::string& pool) {
  const Hash mark = hash_bytes(fmt::format("{} {} {}", pool, backend.name, to_string(backend.url)));
  return fmt::format("{}-{:08x}", backend.name.substr(0, name_stem_bytes_max), static_cast<std::uint32_t>(mark));
}

}  // namespace

std::vector<pool::FoundBackend> fit_in(std::vector<pool::FoundBackend> found, const config::Pool& pool,
                                       const config::Settings& settings, std::set<std::string> taken) {
  for (const config::Pool& each : settings.pools) {
    for (const config::Backend& backend : each.backends) taken.insert(backend.name);
  }
  std::set<std::string> listed;
  for (const config::Backend& backend : pool.backends) listed.insert(to_string(backend.url));
  std::erase_if(found, [&](const pool::FoundBackend& backend) {
    return listed.contains(to_string(backend.url)) || config::reaches(backend.url.address, settings.listen) ||
           config::reaches(backend.url.address, settings.admin);
  });
  for (pool::FoundBackend& backend : found) {
    if (!config::is_name(backend.name)) backend.name = in_name_letters(backend.name);
    if (!config::is_name(backend.name) || taken.contains(backend.name)) backend.name = marked_name(backend, pool.name);
    taken.insert(backend.name);
  }
  return found;
}

}  // namespace warmroute::runtime
