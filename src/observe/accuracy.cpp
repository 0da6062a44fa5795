#include "observe/accuracy.hpp"

#include <cmath>
#include <utility>

namespace warmroute::observe {
namespace {

constexpr double telling_tokens_min = 256;
constexpr std::uint64_t silent_replies_max = 20;
constexpr std::uint64_t barren_replies_max = 50;
constexpr double error_memory = 50;  // replies
constexpr double drifting_error = 0.25;
constexpr double recovered_error = 0.15;

}  // namespace

std::optional<Warning> Accuracy::note(const Outlook& outlook, double prompt_tokens, const Usage& usage,
                                      double page_tokens) {
  if (!usage.cached_tokens || !outlook.read || prompt_tokens < telling_tokens_min) return std::nullopt;
  if (auto warning = note_hit((outlook.seen * prompt_tokens) - (page_tokens - 1), *usage.cached_tokens)) return warning;
  const double shortfall = (outlook.held_there * prompt_tokens) - *usage.cached_tokens;
  const double error = shortfall > 0 ? std::max(0.0, shortfall - (page_tokens - 1)) : -shortfall;
  return note_error(std::min(1.0, error / prompt_tokens));
}

std::optional<Warning> Accuracy::note_silence(double expected_tokens, const Usage& usage, bool has_counters) {
  constexpr std::string_view code = "no_cached_tokens";
  if (usage.cached_tokens || has_counters) {
    if (std::exchange(silent_replies_, 0) < silent_replies_max) return std::nullopt;
    return Warning{code, ""};
  }
  // SGLang leaves the count out on a miss, so only an expected hit shows a gap.
  if (expected_tokens < telling_tokens_min || ++silent_replies_ != silent_replies_max) return std::nullopt;
  if (usage.prompt_tokens) {
    return Warning{code,
                   "replies have no cached-token count, so hits cannot be checked; start vLLM with "
                   "--enable-prompt-tokens-details, or SGLang with --enable-metrics or --enable-cache-report"};
  }
  return Warning{code,
                 "replies have no usage, so hits cannot be checked; set ask_for_usage on the pool "
                 "(--ask-for-usage), or have clients that stream set stream_options.include_usage"};
}

std::optional<Warning> Accuracy::note_hit(double available_tokens, std::uint32_t cached_tokens) {
  constexpr std::string_view code = "no_cache_hits";
  if (cached_tokens > 0) {
    if (std::exchange(barren_replies_, 0) < barren_replies_max) return std::nullopt;
    return Warning{code, ""};
  }
  if (available_tokens < telling_tokens_min || ++barren_replies_ != barren_replies_max) return std::nullopt;
  return Warning{code,
                 "prompts repeat, and no reply has a cached token, so prefix caching is off or the cache is far too "
                 "small; start vLLM with --enable-prefix-caching, SGLang without --disable-radix-cache, or "
                 "llama.cpp without --no-cache-prompt"};
}

std::optional<Warning> Accuracy::note_error(double share) {
  error_ += (share - error_) / error_memory;
  const bool drifting = error_ > (drifting_ ? recovered_error : drifting_error);
  if (std::exchange(drifting_, drifting) == drifting) return std::nullopt;
  return Warning{"predictions_drifting",
                 drifting
                     ? "replies' cached tokens are far from our predictions; other clients or gateways may be using "
                       "this replica, or its --chat-template may put a date or other changing text in the prompt"
                     : ""};
}

}  // namespace warmroute::observe
