#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::tasks {

// What a request asks for.
struct Question {
  // The user's last few turns, newest first and each cut to a bound. "Go on" means nothing without the one before.
  std::vector<std::string> turns;
  std::uint32_t output_tokens = 0;  // a guess
};

// Reads a body of chat, Completions, Messages or Responses, which must be padded.
Question read_question(std::string_view body);

}  // namespace warmroute::tasks
