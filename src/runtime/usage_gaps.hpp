#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/usage.hpp"

namespace warmroute::runtime {

// Notices when one replica's replies stop telling us whether our predictions were right.
class UsageGaps {
 public:
  static constexpr std::string_view warning_code = "no_cached_tokens";

  // Returns the warning's new message when it changes, which is empty when it is withdrawn.
  std::optional<std::string_view> note(std::uint32_t expected_cached_tokens, const Usage& usage) {
    if (usage.cached_tokens) {
      const bool warned = silent_replies_ >= silent_replies_max;
      silent_replies_ = 0;
      return warned ? std::optional<std::string_view>("") : std::nullopt;
    }
    // SGLang leaves the count out on a miss, so only an expected hit shows a gap.
    if (expected_cached_tokens < expected_tokens_min || ++silent_replies_ != silent_replies_max) return std::nullopt;
    return usage.prompt_tokens ? "replies have no cached-token count, so hits cannot be checked; start vLLM with "
                                 "--enable-prompt-tokens-details, or SGLang with --enable-cache-report"
                               : "replies have no usage, so hits cannot be checked; set ask_for_usage on the pool "
                                 "(--ask-for-usage), or have clients that stream set "
                                 "stream_options.include_usage";
  }

 private:
  static constexpr std::uint32_t expected_tokens_min = 256;
  static constexpr std::uint64_t silent_replies_max = 20;

  std::uint64_t silent_replies_ = 0;
};

}  // namespace warmroute::runtime
