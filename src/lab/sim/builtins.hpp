#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lab/sim/workload.hpp"

namespace warmroute::sim {

class Author;

// A synthetic workload. Its number of prefixes grows with the fleet, so the pressure on each cache stays the same.
struct Builtin {
  std::string_view name;
  Loop loop = Loop::open;
  Duration slo_ttft = 2s;
  std::uint32_t requests_per_replica = 1000;  // enough for a steady state
  Session (*write_session)(Author&) = nullptr;
};

std::span<const Builtin> builtins();

// At least `requests`, by whole sessions, which start as for one request a second. Seeds share no text.
Workload generate(const Builtin& builtin, std::uint32_t replicas, std::size_t requests, std::uint64_t seed);

}  // namespace warmroute::sim
