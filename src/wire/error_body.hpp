#pragma once

#include <cstdint>
#include <string>

namespace warmroute::wire {

// A failure of our own, to be told to a client.
struct Problem {
  unsigned status = 500;
  std::string code;     // for programs, such as "model_not_found"
  std::string message;  // for people; any bytes are safe
  // Where it tells of a replica's refusal: that status, and the start of that body.
  unsigned replica_status = 0;
  std::string replica_body{};
  std::int64_t retry_after_seconds = 1;  // with 429 and 503
  bool forbids_retry = false;
};

// {"error":{"message":...,"type":...,"param":null,"code":...}}, with the type that goes with the status.
std::string openai_error_body(const Problem& problem);

// The same as one complete server-sent event.
std::string openai_error_event(const Problem& problem);

}  // namespace warmroute::wire
