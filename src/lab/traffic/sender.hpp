#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "lab/sim/record.hpp"
#include "lab/sim/workload.hpp"
#include "lab/traffic/target.hpp"

namespace warmroute::traffic {

struct Sent {
  std::vector<sim::Record> records;   // of the requests that ended, in the order of sending; counts are the server's
  std::vector<std::string> replicas;  // the names behind Record::replica
  std::string first_failure;
  std::map<std::string, std::size_t> failures;  // by cause
  std::vector<Duration> lateness;               // for each request, from when it was due until the sender got to it
};

struct Progress {
  std::size_t sent = 0;
  std::size_t ended = 0;
  std::size_t failed = 0;
};

// Called ten times a second on the caller's thread. Returning false abandons the requests that have not ended.
using Watcher = std::function<bool(const Progress&)>;

std::size_t count_to_send(const sim::Workload& workload);

// Sends every turn on schedule as a streamed request, and returns when all have ended. Times count from when a
// request was due. In a closed loop a turn repeats the server's real answers; in an open one it cannot wait for them,
// and has stand-ins.
Sent send(const sim::Workload& workload, const Target& target, const Watcher& watcher = {});

// The first model that the server lists.
Result<std::string> first_model(const Target& target);

}  // namespace warmroute::traffic
