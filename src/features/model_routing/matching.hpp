#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/routers.hpp"
#include "config/tenant.hpp"
#include "request/worker.hpp"

namespace warmroute::features {

struct TaskMatch {
  const config::Task* task = nullptr;  // null if none matches
  std::string_view method;             // a literal; empty if no matching was done
  std::string_view embeddings;         // a literal: why words were matched instead; else empty
};

// The task of the first turn that has one.
Task<TaskMatch> match_task(Worker& worker, runtime::ModelRouter& router, std::span<const std::string> turns,
                           const config::Tenant* tenant);

}  // namespace warmroute::features
