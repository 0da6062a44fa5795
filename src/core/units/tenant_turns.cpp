#include "core/units/tenant_turns.hpp"

#include <algorithm>

namespace warmroute::core {

void TenantTurns::admit_waiting(Dispatcher& dispatcher, Time now) {
  const auto takes_turn = [&](Hash tenant) {
    Pick pick(*this, dispatcher, now);
    for (const auto& [ticket, waiter] : units_.queue().waiters(tenant)) {
      if (!pick.consider(ticket)) break;
    }
    return pick.place();
  };
  const auto any_room = [&] {
    const auto& active = fleet().active();
    return active.empty() || std::ranges::any_of(active, [&](ReplicaId id) { return has_room(id, now); });
  };
  for (bool placed = true; placed && !queue().entries().empty() && any_room();) {
    placed = std::ranges::any_of(units_.queue().order(), takes_turn);
  }
}

// The gateway's own requests have no tenant, and need no turn.
bool TenantTurns::narrow(const Fingerprint& prompt, std::vector<Candidate>& candidates, Time now) {
  return prompt.tenant == 0 || units_.narrow(prompt.tenant, candidates, now);
}

// Or one tenant's flood would fill the queue, and have all others refused.
void TenantTurns::make_room_for(const Fingerprint& prompt, const QueueLimits& limits, Dispatcher& dispatcher,
                                Time now) {
  while (prompt.tenant != 0 && !queue().has_room(prompt, limits)) {
    const auto ticket = units_.queue().displaced_by(prompt, limits);
    if (!ticket) return;
    dispatcher.refuse_waiting(*ticket, Refusal::queue_full, now);
  }
}

}  // namespace warmroute::core
