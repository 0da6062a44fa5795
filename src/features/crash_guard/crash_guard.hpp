#pragma once

#include "base/task.hpp"
#include "request/request.hpp"

// Keeps a request that crashes engines from ending more than two, however often it is tried or sent.
namespace warmroute::features {

// Cheap, and nearly always false.
[[nodiscard]] inline bool any_crash_suspects(const Request& request) {
  return request.worker.runtime().crash_suspects().any();
}

// Before each attempt, if there are any suspects. Waits while two replicas may be dying of this request. False if the
// request has ended.
Task<bool> clear_of_crashes(Request& request);

struct AttemptEnd {
  core::Outcome outcome;
  unsigned status = 0;  // of the reply's head, if there was one
  bool died = false;    // the replica is known to have stopped under it
};

// After each attempt, while the lease still names its replica.
void note_for_crashes(Request& request, AttemptEnd end);

}  // namespace warmroute::features
