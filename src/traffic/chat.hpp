#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/workload.hpp"

namespace warmroute::traffic {

// A session's messages so far, as requests for /v1/chat/completions.
class Chat {
 public:
  Chat(std::string_view model, const sim::Session& session);

  // Adds the turn's input, and gives a request for a streamed answer with usage.
  std::string ask(const sim::Turn& turn);
  void add_answer(std::string_view text) { add_message("assistant", text); }

 private:
  void add_message(std::string_view role, std::string_view text);

  std::string opening_;  // a body up to the end of its last message
};

// Appends the text that complete events of a chat stream carry.
void append_answer(std::string& answer, std::string_view complete_events);

}  // namespace warmroute::traffic
