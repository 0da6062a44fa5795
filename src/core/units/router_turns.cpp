// How the Router of a pool with tenants empties its queue.

#include <algorithm>

#include "core/router.hpp"

namespace warmroute::core {
namespace {

// A tenant's turn goes to one of its oldest requests whose prefix is on a replica with room. The oldest of all would
// mostly land wherever room happened to appear, and miss the cache.
constexpr std::uint32_t turn_choices_max = 32;
constexpr std::uint32_t overtaken_max = 64;

}  // namespace

void Router::admit_by_turns(Time now) {
  std::vector<std::string> full_models;
  const auto takes_turn = [&](Hash tenant) {
    const auto ticket = choose_for_turn(tenant, full_models, now);
    if (!ticket) return false;
    const Fingerprint& prompt = queue_.entries().at(*ticket).prompt;
    const auto availability = gather_candidates(prompt, tried_by(*ticket), now);
    // A policy that weighs costs would move it to spare a wait. But a saturated pool gains only by hits.
    const auto& homes = units_.queue().waiters(tenant).at(*ticket).homes;
    const auto is_away = [&](const Candidate& each) {
      return std::ranges::count(homes, each.id) == 0 || !units_.has_room(*each.replica, now);
    };
    if (!policy_->costs().empty() && !std::ranges::all_of(candidates_, is_away)) std::erase_if(candidates_, is_away);
    end_wait(*ticket, prompt, availability, now);
    return true;
  };
  const auto any_room = [&] {
    const auto has_room = [&](ReplicaId id) { return units_.has_room(fleet_[id], now); };
    return fleet_.active().empty() || std::ranges::any_of(fleet_.active(), has_room);
  };
  for (bool placed = true; placed && waiting() > 0 && any_room();) {
    placed = std::ranges::any_of(units_.queue().order(), takes_turn);
  }
}

std::optional<Ticket> Router::choose_for_turn(Hash tenant, std::vector<std::string>& full_models, Time now) {
  const auto is_open = [&](ReplicaId id) {
    return std::ranges::count(candidates_, id, &Candidate::id) > 0 && units_.has_room(fleet_[id], now);
  };
  FairQueue::Waiters::value_type* oldest = nullptr;
  std::uint32_t choices = 0;
  for (auto& entry : units_.queue().waiters(tenant)) {
    const auto& [ticket, waiter] = entry;
    const Fingerprint& prompt = queue_.entries().at(ticket).prompt;
    const auto tried = tried_by(ticket);
    const bool ordinary = tried.empty() && !prompt.is_confined();
    if (ordinary && std::ranges::count(full_models, prompt.model) > 0) continue;
    const auto availability = gather_candidates(prompt, tried, now);
    if (availability == Availability::full) {
      if (ordinary) full_models.push_back(prompt.model);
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

// Or one tenant's flood would fill the queue, and have all others refused.
void Router::displace_for(const Fingerprint& prompt, Time now) {
  while (!queue_.has_room(prompt, limits_.queue)) {
    const auto ticket = units_.queue().displaced_by(prompt, limits_.queue);
    if (!ticket) return;
    refuse_waiting(*ticket, Refusal::queue_full, now);
  }
}

}  // namespace warmroute::core
