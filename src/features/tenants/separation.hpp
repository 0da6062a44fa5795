#pragma once

#include <string_view>
#include <vector>

#include "apis/call.hpp"

// How each replica keeps one tenant's prompt from another's cache.
namespace warmroute::features {

// A tenant's request, as far as isolation depends on it.
struct Work {
  std::string_view model;
  std::string_view path;  // at the engine; empty if nothing is computed
  bool salted = false;
};

Work work_of(const apis::Call& call, std::string_view model);

struct Separation {
  bool possible = true;
  std::vector<Hash> replicas{};  // the sorted keys of those that may take it; empty for all
  bool forbids_reuse = false;    // some of them must be told to reuse nothing
  bool finds_cache = true;       // some of them need not be
};

// With a replica's key as `only`, the others are ignored.
Separation separation_in(const pool::Pool& pool, const Work& work, const runtime::Snapshot& snapshot, Hash only = 0);

wire::Problem cannot_separate(const pool::Pool& pool, const Work& work, const runtime::Snapshot& snapshot);

}  // namespace warmroute::features
