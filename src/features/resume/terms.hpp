#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "prompt/reader.hpp"

namespace warmroute::features {

// In which ways a request's stream could be taken up by another replica, and be the same as an unbroken one.
struct ResumeTerms {
  bool by_ids = false;
  bool by_replay = false;
  bool has_tools = false;
  std::optional<std::uint32_t> output_tokens_max;
  std::uint32_t output_tokens_min = 0;
};

// The body must be padded.
ResumeTerms resume_terms(prompt::Api api, std::string_view body);

}  // namespace warmroute::features
