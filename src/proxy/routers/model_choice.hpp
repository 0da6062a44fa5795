#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "proxy/routers/matching.hpp"
#include "tasks/ranking.hpp"

namespace warmroute::proxy {

// What a router has decided for one request. Its views are into the router's settings, which the snapshot keeps.
struct ModelChoice {
  runtime::ModelRouter* router = nullptr;
  Hash session = 0;  // of X-Model-Affinity; 0 for none
  TaskMatch match{};
  std::vector<tasks::Offer> offers{};  // in the order in which to try them
  std::size_t tried = 0;
  const tasks::Offer* taken = nullptr;

  // The offer has been given a lease.
  void take(const tasks::Offer& offer);
  void append_fields(std::string& lines) const;
  // Once, as the request ends.
  void count() const;
};

}  // namespace warmroute::proxy
