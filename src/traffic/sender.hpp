#pragma once

#include <string>
#include <vector>

#include "base/address.hpp"
#include "sim/record.hpp"
#include "sim/workload.hpp"

namespace warmroute::traffic {

// An OpenAI-compatible server.
struct Target {
  Url url;
  std::string model;
  Duration patience = 60s;  // a request fails after this much silence
};

struct Sent {
  std::vector<sim::Record> records;   // in the order of sending; token counts are the server's
  std::vector<std::string> replicas;  // the names behind Record::replica
  std::string first_failure;
};

// Sends every turn on schedule as a streamed chat request, and returns when all have ended. Times count from when a
// request was due. In a closed loop a turn repeats the server's real answers; in an open one it cannot wait for them,
// and has stand-ins.
Sent send(const sim::Workload& workload, const Target& target);

}  // namespace warmroute::traffic
