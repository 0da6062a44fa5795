#include "core/forecast.hpp"

#include <algorithm>
#include <optional>

#include "core/router.hpp"

namespace warmroute::core {

Forecast Router::forecast(const Fingerprint& prompt, Time now) {
  const auto serving = fleet_.serving(prompt);
  if (prompt.pinned_to != 0 && !serving.empty()) {
    const auto& names = fleet_[serving.front()].names;
    if (!names.empty() && std::ranges::count(names, prompt.model) == 0) return {};
  }
  if (std::ranges::none_of(serving, [&](ReplicaId id) { return fleet_[id].health.usable(now); })) {
    return {.state = Forecast::State::down};
  }
  if (gather_candidates(prompt, {}, now) != Availability::room) return {.state = Forecast::State::full};

  const auto [match, reach] = survey(prompt, now);
  if (held_.has_any_for(prompt.model)) {
    const Turn turn = read_turn(prompt, match, now);
    const bool would_wait = is_gated(prompt, turn, now) && !ConversationGate::is_warm(turn, most_held(reach));
    if (would_wait) return {.state = Forecast::State::full};
  }
  std::optional<Forecast> best;
  for (const Candidate& candidate : candidates_) {
    const Load& load = candidate.replica->load;
    const std::uint32_t held_bytes = std::min(reach[candidate.id].held_bytes, prompt.size_bytes);
    const double work = load.queued_work(now) + prefill_work(held_bytes, prompt.size_bytes);
    const Forecast own{.state = Forecast::State::ready,
                       .cached_bytes = held_bytes,
                       .first_token_seconds = work / load.work_per_second(),
                       .tokens_per_second = load.decode_pace().last_per_second().value_or(0)};
    if (!best || own.first_token_seconds < best->first_token_seconds) best = own;
  }
  return best.value_or(Forecast{.state = Forecast::State::full});
}

}  // namespace warmroute::core
