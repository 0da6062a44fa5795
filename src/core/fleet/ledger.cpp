#include "core/fleet/ledger.hpp"

#include <utility>

namespace warmroute::core {
namespace {

constexpr std::uint64_t requests_min = 32;

}  // namespace

std::optional<Ledger::Balance> Ledger::read(const EngineReport& report) {
  if (!report.prompt_tokens_total || !report.cached_tokens_total) return std::nullopt;
  const Stretch next{.prompt_tokens_before = report.prompt_tokens_total,
                     .cached_tokens_before = *report.cached_tokens_total};
  if (!open_.prompt_tokens_before || *report.prompt_tokens_total < *open_.prompt_tokens_before ||
      *report.cached_tokens_total < open_.cached_tokens_before) {
    open_ = next;
    return std::nullopt;
  }
  // The engine counts a request as it starts it, so those that wait would be on our side only.
  if (open_.requests < requests_min * (1 + std::uint64_t{report.waiting.value_or(0)})) return std::nullopt;

  const auto prompt_tokens = static_cast<double>(*report.prompt_tokens_total - *open_.prompt_tokens_before);
  const auto cached_tokens = static_cast<double>(*report.cached_tokens_total - open_.cached_tokens_before);
  const Stretch closed = std::exchange(open_, next);
  if (prompt_tokens == 0 || closed.sent_bytes == 0) return std::nullopt;
  return Balance{.sent_bytes = closed.sent_bytes,
                 .expected_hit_rate = closed.held_bytes / closed.sent_bytes,
                 .prompt_tokens = prompt_tokens,
                 .hit_rate = cached_tokens / prompt_tokens,
                 .replies_had_counts = 4 * closed.counted_replies > closed.requests};
}

}  // namespace warmroute::core
