#pragma once

#include <string>
#include <string_view>

namespace warmroute::emulator {

struct Refusal {
  unsigned status = 400;
  std::string_view member{};  // of the request, where one is at fault
  std::string message;
};

// In vLLM's shape, whose code is the status.
std::string error_body(const Refusal& refusal);

}  // namespace warmroute::emulator
