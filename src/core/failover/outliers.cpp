#include "core/failover/outliers.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

// A suspect replica gets a request this often, and at most half of its even share.
constexpr Duration proving_interval = 1s;
constexpr std::uint64_t proving_rounds = 2;
// A sibling that has lost a request this shortly before is no proof that the requests are sound.
constexpr Duration shared_trouble = 10s;

// Replicas rightly differ on what is stored with them, and on calls that ask for no work. What is meant for one
// replica alone, as warming is, cannot be compared.
bool speaks_of_replica(Outcome outcome, const Fingerprint& prompt) {
  if (outcome == Outcome::unreachable) return false;  // probes have the say
  return outcome != Outcome::rejected || (prompt.size_bytes > 0 && prompt.continues == 0 && prompt.pinned_to == 0);
}

// It was asked for a model by a list that has since changed.
bool has_dropped_model(const Fleet& fleet, ReplicaId replica, Outcome outcome, const Fingerprint& prompt) {
  return outcome == Outcome::rejected && std::ranges::count(fleet.serving(prompt.model), replica) == 0;
}

// One that turns requests away while it works on others is full, not sick.
bool is_merely_full(const Health& health, Outcome outcome, Time now) {
  return outcome == Outcome::busy && health.is_working(now);
}

}  // namespace

Hash prefix_at(std::span<const Block> blocks, std::uint32_t bytes) {
  const auto after = std::ranges::upper_bound(blocks, bytes, {}, &Block::end_bytes);
  return after == blocks.begin() ? 0 : std::prev(after)->hash;
}

PastAttempt Outliers::describe(ReplicaId replica, Outcome outcome, const Fingerprint& prompt, Time now) const {
  const Health& health = fleet_[replica].health;
  const auto may_be_roomier = [&](ReplicaId id) {
    return id != replica && fleet_[id].health.context.may_exceed(health.context);
  };
  return {.outcome = outcome,
          .replica_was_working = health.is_working(now),
          .replica_was_sound = health.is_working(now) && health.record.sound(),
          .may_be_too_long = outcome == Outcome::rejected && health.context.could_exclude(context_tokens_of(prompt)) &&
                             std::ranges::any_of(fleet_.serving(prompt.model), may_be_roomier)};
}

void Outliers::note_failure(History& history, History::Place place, Outcome outcome, const Fingerprint& prompt,
                            Time now) {
  history.attempts.push_back(describe(place.replica, outcome, prompt, now));
  history.places.push_back(place);
  if (!speaks_of_replica(outcome, prompt) || has_dropped_model(fleet_, place.replica, outcome, prompt)) return;
  fleet_[place.replica].health.last_failure = outcome;
  fleet_[place.replica].health.record.did_no_work(now);
}

void Outliers::note_served(History& history, History::Place place, const Fingerprint& prompt, bool silent, Time now) {
  if (silent) {
    // This request gets no text anywhere, so it was no proof against those that gave it none.
    for (const History::Place& earlier : history.places) {
      if (fleet_[earlier.replica].key == earlier.key) fleet_[earlier.replica].health.record.excuse();
    }
    history = {};
  } else if (!history.attempts.empty()) {
    history.attempts.push_back({.outcome = Outcome::served});
    history.places.push_back(place);
  }
  // An engine that can no longer generate may still answer GET /version.
  if (prompt.size_bytes == 0) return;
  Health& health = fleet_[place.replica].health;
  health.served(now);
  health.context.served(context_tokens_of(prompt));
  if (silent) {
    health.record.stayed_silent(now);
    return;
  }
  health.record.wrote(place.sent_at);
  if (!accused_.empty()) eject_those_outdone(place, prompt, now);
}

void Outliers::judge(const History& history, const Fingerprint& prompt, Time now) {
  for (std::size_t index = 0; index < history.attempts.size(); ++index) {
    const Outcome outcome = history.attempts[index].outcome;
    const History::Place& place = history.places[index];
    if (!did_no_work(outcome) || !speaks_of_replica(outcome, prompt) || fleet_[place.replica].key != place.key)
      continue;
    if (has_dropped_model(fleet_, place.replica, outcome, prompt)) continue;
    Health& health = fleet_[place.replica].health;
    switch (blame_for(index, history.attempts)) {
      case Blame::replicas:
        // The sibling's reply may have taken long, and the replica may have been ejected or mended meanwhile.
        if (health.settled_since(place.sent_at)) break;
        health.record.blame();
        if (is_merely_full(health, outcome, now)) break;
        if (health.record.blamed_enough() || health.on_probation()) health.eject(now);
        break;
      case Blame::too_long: health.context.refused(context_tokens_of(prompt), now); [[fallthrough]];
      case Blame::requests: health.record.excuse(); break;
      case Blame::uncompared: note_loss(place, outcome, prompt, now); break;
      case Blame::unknown: break;
    }
  }
}

void Outliers::note_loss(const History::Place& place, Outcome outcome, const Fingerprint& prompt, Time now) {
  Health& health = fleet_[place.replica].health;
  const bool full = is_merely_full(health, outcome, now);
  health.record.lose(/*refused=*/full || outcome == Outcome::rejected, place.held_prefix, place.sent_at, now);
  if (full || health.ejected(now) || !(health.record.lost_enough() || health.on_probation())) return;
  const auto is_sibling = [&](ReplicaId id) { return id != place.replica && fleet_[id].health.usable(now); };
  if (std::ranges::any_of(fleet_.serving(prompt.model), is_sibling)) {
    if (std::ranges::count(accused_, place.replica) == 0) accused_.push_back(place.replica);
  } else if (outcome == Outcome::broken) {
    health.eject(now);  // so that another pool or model is preferred
  }
}

void Outliers::eject_those_outdone(const History::Place& served, const Fingerprint& prompt, Time now) {
  const Time siblings_last_loss = fleet_[served.replica].health.record.last_loss();
  const auto siblings = fleet_.serving(prompt.model);
  std::erase_if(accused_, [&](ReplicaId id) {
    Health& health = fleet_[id].health;
    if (!health.record.lost_enough() && !health.on_probation()) return true;
    const Time since = health.record.losing_since();
    const bool outdone =
        served.sent_at >= since && siblings_last_loss < since - shared_trouble && std::ranges::count(siblings, id) > 0;
    if (outdone) health.eject(now);
    return outdone;
  });
}

void Outliers::prefer_witnesses(std::vector<Candidate>& candidates, const History& history, const Fingerprint& prompt) {
  if (history.attempts.empty() || history.attempts.back().outcome == Outcome::unreachable) return;
  const auto keep_if_any = [&](const auto& holds) {
    const auto fails = [&](const Candidate& candidate) { return !holds(candidate.replica->health); };
    if (!std::ranges::all_of(candidates, fails)) std::erase_if(candidates, fails);
  };
  if (history.attempts.back().may_be_too_long) {
    keep_if_any(
        [tokens = context_tokens_of(prompt)](const Health& health) { return health.context.has_served(tokens); });
  }
  keep_if_any([](const Health& health) { return health.record.sound(); });
}

bool Outliers::must_rest(const Replica& replica, Time now) {
  const WorkRecord& record = replica.health.record;
  return record.known_to_fail() && record.is_suspect(now) && now - record.last_sent() < proving_interval;
}

void Outliers::pass_over_suspects(std::vector<Candidate>& candidates, const Fingerprint& prompt, Ticket ticket,
                                  bool is_retry, Time now) {
  const auto is_suspect = [now](const Candidate& candidate) {
    return candidate.replica->health.record.is_suspect(now);
  };
  std::optional<std::uint32_t> held_by_others;
  for (const Candidate& candidate : candidates) {
    if (!is_suspect(candidate)) held_by_others = std::max(held_by_others.value_or(0), candidate.reach.held_bytes);
  }
  if (!held_by_others) return;
  const std::uint64_t tickets_between = proving_rounds * candidates.size();
  std::erase_if(candidates, [&](const Candidate& candidate) {
    if (!is_suspect(candidate)) return false;
    const WorkRecord& record = candidate.replica->health.record;
    const std::uint32_t held = candidate.reach.held_bytes;
    // Prompts like the one that it lost go to a sibling, which shows whether they fail there too.
    const bool keeps_it = held > *held_by_others && prefix_at(prompt.blocks, held) != record.failed_prefix();
    const bool may_prove_itself = !is_retry && now - record.last_sent() >= proving_interval &&
                                  ticket >= candidate.replica->last_ticket + tickets_between;
    return !keeps_it && !may_prove_itself;
  });
}

}  // namespace warmroute::core
