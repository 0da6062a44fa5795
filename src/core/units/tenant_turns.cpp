#include "core/units/tenant_turns.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

// A tenant's turn goes to one of its oldest requests whose prefix is on a replica with room. The oldest of all would
// mostly land wherever room happened to appear, and miss the cache.
constexpr std::uint32_t turn_choices_max = 32;
constexpr std::uint32_t overtaken_max = 64;

}  // namespace

void TenantTurns::admit_waiting(Dispatcher& dispatcher, Time now) {
  std::vector<std::string> full_models;
  const auto takes_turn = [&](Hash tenant) {
    const auto ticket = choose(tenant, full_models, dispatcher, now);
    if (ticket) place(tenant, *ticket, dispatcher, now);
    return ticket.has_value();
  };
  const auto any_room = [&] {
    const auto& active = fleet().active();
    return active.empty() || std::ranges::any_of(active, [&](ReplicaId id) { return has_room(id, now); });
  };
  for (bool placed = true; placed && !queue().entries().empty() && any_room();) {
    placed = std::ranges::any_of(units_.queue().order(), takes_turn);
  }
}

std::optional<Ticket> TenantTurns::choose(Hash tenant, std::vector<std::string>& full_models, Dispatcher& dispatcher,
                                          Time now) {
  const auto is_open = [&](ReplicaId id) {
    return std::ranges::count(dispatcher.candidates(), id, &Candidate::id) > 0 && has_room(id, now);
  };
  FairQueue::Waiters::value_type* oldest = nullptr;
  std::uint32_t choices = 0;
  for (auto& entry : units_.queue().waiters(tenant)) {
    const auto& [ticket, waiter] = entry;
    const std::string& model = queue().entries().at(ticket).prompt.model;
    const bool ordinary = dispatcher.is_ordinary(ticket);
    if (ordinary && std::ranges::count(full_models, model) > 0) continue;
    const auto availability = dispatcher.gather_for(ticket, now);
    if (availability == Availability::full) {
      if (ordinary) full_models.push_back(model);
      continue;
    }
    if (availability == Availability::nobody || !ordinary || waiter.homes.empty() ||
        waiter.overtaken >= overtaken_max || std::ranges::any_of(waiter.homes, is_open)) {
      if (oldest != nullptr) ++oldest->second.overtaken;
      return ticket;
    }
    if (oldest == nullptr) oldest = &entry;
    if (++choices == turn_choices_max) break;
  }
  return oldest == nullptr ? std::nullopt : std::optional(oldest->first);
}

void TenantTurns::place(Hash tenant, Ticket ticket, Dispatcher& dispatcher, Time now) {
  const auto availability = dispatcher.gather_for(ticket, now);
  // A policy that weighs costs would move it to spare a wait. But a saturated pool gains only by hits.
  const auto& homes = units_.queue().waiters(tenant).at(ticket).homes;
  const auto is_away = [&](const Candidate& each) {
    return std::ranges::count(homes, each.id) == 0 || !has_room(each.id, now);
  };
  auto& candidates = dispatcher.candidates();
  if (dispatcher.policy_weighs_costs() && !std::ranges::all_of(candidates, is_away)) std::erase_if(candidates, is_away);
  dispatcher.end_wait(ticket, availability, now);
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
