#pragma once

#include <algorithm>
#include <cstdint>

#include "base/fingerprint.hpp"
#include "base/usage.hpp"

namespace warmroute {

// What a request says of the tokens that it can come to.
struct UsageBounds {
  std::uint32_t prompt_bytes = 0;
  bool is_plain_text = false;
  std::uint64_t output_tokens = 0;  // 0 for no limit
};

// Of a prompt that could not be read, only the body's size is known.
inline UsageBounds usage_bounds(const Fingerprint& prompt) {
  return {.prompt_bytes = std::max(prompt.size_bytes, prompt.body_bytes),
          .is_plain_text = prompt.is_plain_text,
          .output_tokens = std::uint64_t{prompt.output_tokens_max} * prompt.choices};
}

// Leaves out the counts that no engine could have reached for this request in this time, so that those who read them
// fall back on their own estimates. Templates, media and stored history add tokens that the size lacks.
inline Usage plausible(Usage usage, const UsageBounds& bounds, Duration elapsed) {
  constexpr double template_tokens_max = 16'384;
  constexpr std::uint64_t output_overshoot_max = 1024;
  constexpr double tokens_at_once_max = 65'536;
  constexpr double unseen_prompt_tokens_max = 2'097'152;
  constexpr double prefill_tokens_per_second_max = 200'000;
  constexpr double output_tokens_per_second_max = 20'000;
  constexpr Duration clock_error_max = 10s;

  const double seconds = std::max(to_seconds(elapsed), 0.0);
  const std::uint32_t prompt = usage.prompt_tokens.value_or(usage.cached_tokens.value_or(0));
  const std::uint32_t computed = prompt - std::min(prompt, usage.cached_tokens.value_or(0));
  if (prompt > bounds.prompt_bytes + (bounds.is_plain_text ? template_tokens_max : unseen_prompt_tokens_max) ||
      computed > bounds.prompt_bytes + tokens_at_once_max + (seconds * prefill_tokens_per_second_max)) {
    usage.prompt_tokens = usage.cached_tokens = std::nullopt;
  }
  if (usage.prompt_tokens) usage.cached_tokens = std::min(usage.cached_tokens, usage.prompt_tokens);

  const double output_max = tokens_at_once_max + (seconds * output_tokens_per_second_max);
  const bool past_limit = bounds.output_tokens > 0 && usage.output_tokens > bounds.output_tokens + output_overshoot_max;
  if (past_limit || usage.output_tokens > output_max) usage.output_tokens = std::nullopt;
  if (usage.output_events > output_max) usage.output_events = 0;
  if (usage.prefill_time > elapsed + clock_error_max) usage.prefill_time = std::nullopt;
  return usage;
}

}  // namespace warmroute
