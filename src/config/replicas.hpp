#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

// One cache behind a backend: the engine's only one, or that of a data-parallel rank.
struct Replica {
  std::string name;
  std::optional<std::uint32_t> rank;
  std::string kv_events;  // tcp://HOST:PORT or empty, as is the next
  std::string kv_events_replay;
};

// With the pool's ports and ranks where the backend names none of its own.
std::vector<Replica> replicas_of(const Pool& pool, const Backend& backend);

// Whether the backend's feeds can be subscribed to, and are not those of another backend in `pools`.
Result<> check_feeds(const Pool& pool, const Backend& backend, const std::vector<Pool>& pools);

}  // namespace warmroute::config
