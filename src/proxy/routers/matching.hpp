#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/routers.hpp"
#include "config/tenant.hpp"
#include "net/task.hpp"

namespace warmroute::runtime {
class ModelRouter;
}

namespace warmroute::proxy {

class Worker;

struct TaskMatch {
  const config::Task* task = nullptr;  // null if none matches
  std::string_view method;             // a literal; empty if no matching was done
};

// The task of the first turn that has one.
net::Task<TaskMatch> match_task(Worker& worker, runtime::ModelRouter& router, std::span<const std::string> turns,
                                const config::Tenant* tenant);

// Has examples embedded in the background where that is due, and warns of models that nobody serves.
void tend_routers(Worker& worker);

}  // namespace warmroute::proxy
