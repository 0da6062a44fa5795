#include "core/fleet/ledger.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::core {
namespace {

constexpr std::uint64_t requests_min = 32;
constexpr double request_count_noise = 1.2;

}  // namespace

void Ledger::Expectation::add(const Expectation& other, double times) {
  for (const auto part : {&Expectation::sent, &Expectation::held, &Expectation::due, &Expectation::deep}) {
    this->*part = std::max(0.0, this->*part + (times * other.*part));
  }
}

std::optional<Ledger::Balance> Ledger::read(const EngineReport& report) {
  if (!report.prompt_tokens_total || !report.cached_tokens_total) return std::nullopt;
  Stretch next{.prompt_tokens_before = report.prompt_tokens_total,
               .cached_tokens_before = *report.cached_tokens_total,
               .requests_before = report.requests_total};
  if (next.requests_before)
    *next.requests_before += std::uint64_t{report.running.value_or(0)} + report.waiting.value_or(0);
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
  if (prompt_tokens == 0 || closed.expected.sent == 0) return std::nullopt;
  const double their_requests =
      report.requests_total && closed.requests_before
          ? static_cast<double>(*report.requests_total) - static_cast<double>(*closed.requests_before)
          : 0;
  return Balance{.expected = closed.expected,
                 .prompt_tokens = prompt_tokens,
                 .hit_rate = cached_tokens / prompt_tokens,
                 .replies_had_counts = 4 * closed.counted_replies > closed.requests,
                 .others_sent = their_requests > request_count_noise * static_cast<double>(closed.requests)};
}

}  // namespace warmroute::core
