#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/address.hpp"

namespace warmroute::config {
struct Pool;
struct Settings;
}  // namespace warmroute::config

namespace warmroute::runtime {

// An engine that discovery has found.
struct FoundBackend {
  std::string name;
  Url url;
  std::string pod_uid{};       // empty unless it is a pod
  bool takes_requests = true;  // if not, it drains, or does not join yet

  bool operator==(const FoundBackend&) const = default;
};

// Those of `found` that may join `pool`, under names that are valid and in neither `taken` nor the settings.
std::vector<FoundBackend> fit_in(std::vector<FoundBackend> found, const config::Pool& pool,
                                 const config::Settings& settings, std::set<std::string> taken);

}  // namespace warmroute::runtime
