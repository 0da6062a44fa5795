#pragma once

#include "net/task.hpp"
#include "proxy/request.hpp"

// Keeps a request that crashes engines from ending more than two, however often it is tried or sent.
namespace warmroute::proxy {

// Cheap, and nearly always false.
[[nodiscard]] inline bool any_crash_suspects(const Request& request) {
  return request.worker.runtime().crash_suspects().any();
}

// Before the first attempt, if there are any suspects. False if the request has failed.
net::Task<bool> clear_of_crashes(Request& request);

// After each attempt, while the lease still names its replica. `died` if that is known to have stopped under it.
void note_for_crashes(Request& request, core::Outcome outcome, bool died = false);

// After an attempt that broke or gave an error. False if the request has failed, since an earlier replica has stopped
// under it and this one may be doing so.
net::Task<bool> may_risk_another_replica(Request& request);

}  // namespace warmroute::proxy
