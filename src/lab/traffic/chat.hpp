#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "lab/sim/workload.hpp"
#include "lab/traffic/target.hpp"

namespace warmroute::traffic {

// A session's text so far, as requests for a streamed answer with usage.
class Chat {
 public:
  Chat(const Target& target, const sim::Session& session);

  // Adds the turn's input, or starts afresh if the turn has a whole prompt.
  Request ask(const sim::Turn& turn);
  void add_answer(std::string_view text);

 private:
  // The text must need no escapes.
  void add_message(std::string_view role, std::string_view text);

  const Target& target_;
  std::string history_;  // the inside of "messages" or "prompt"
};

// A line from a log of bodies, changed only to ask for a stream with usage and, if `model` is not empty, that model.
Result<Request> logged_request(std::string_view line, std::string_view model);

// Appends the text that complete events of a stream carry.
void append_answer(std::string& answer, std::string_view complete_events, Api api);

}  // namespace warmroute::traffic
