#include "core/sharing/sharing.hpp"

#include <algorithm>
#include <cmath>

#include "base/plausible_usage.hpp"
#include "core/failover/judgement.hpp"

namespace warmroute::core {
namespace {

// An older update still says what the caches hold, but the engines' counters and the tenants' shares have moved on.
constexpr Duration recent_update_age = 10s;
// An end can be lost in many ways, so load counts only while its gateway keeps being heard.
constexpr Duration vouching_interval = 1s;
constexpr Duration silence_max = 10s;
constexpr double lag_memory = 0.01;
constexpr double lag_seconds_max = 1;
constexpr std::size_t stays_max = 1U << 20U;  // of one gateway

}  // namespace

void Sharing::start(GatewayId self, Time now) {
  if (!std::exchange(self_, self)) started_at_ = now;
}

void Sharing::stop(Time now) {
  set_gateways({}, {}, now);
  self_.reset();
  outbox_ = {};
}

void Sharing::set_gateways(std::span<const GatewayId> serving, std::span<const GatewayId> leaving, Time now) {
  for (auto peer = peers_.begin(); peer != peers_.end();) {
    const bool lives = std::ranges::count(serving, peer->first) + std::ranges::count(leaving, peer->first) > 0;
    if (!lives || now > peer->second.heard_at + silence_max) end_stays(peer->second, now);
    peer = lives ? std::next(peer) : peers_.erase(peer);
  }
  gateways_ = std::max<std::uint32_t>(1, serving.size());

  // Replicas are dealt out in the order of their keys, which is the same everywhere.
  std::vector<ReplicaId> replicas(fleet_.active().begin(), fleet_.active().end());
  std::ranges::sort(replicas, {}, [this](ReplicaId id) { return fleet_[id].key; });
  for (std::size_t index = 0; index < replicas.size(); ++index) {
    Replica& replica = fleet_[replicas[index]];
    replica.dealt_to_us = serving.empty() || serving[index % serving.size()] == self_;
    if (replica.learner.take_loss() && self_) outbox_.add({.at = now, .what = PeerUpdate::Emptied{replica.key}});
  }
  vouch_for_load(now);
}

// Any batch will do, and no request has the ticket 0.
void Sharing::vouch_for_load(Time now) {
  if (!self_ || has_update() || now < vouched_at_ + vouching_interval) return;
  vouched_at_ = now;
  for (ReplicaId id = 0; id < fleet_.size(); ++id) {
    if (fleet_[id].load.own_in_flight() > 0) return first_token(0, now);
  }
}

void Sharing::placed(const Decision& decision) {
  if (!self_) return;
  const Fingerprint& prompt = decision.situation.prompt;
  PeerUpdate::Placed placed{.replica = decision.chosen.replica->key,
                            .prompt = {.blocks = prompt.blocks,
                                       .size_bytes = prompt.size_bytes,
                                       .body_bytes = prompt.body_bytes,
                                       .token_ids = prompt.token_ids,
                                       .stream = prompt.stream,
                                       .hint = prompt.hint,
                                       .tenant = prompt.tenant},
                            .held_bytes = decision.only_decodes ? prompt.size_bytes : decision.chosen.reach.held_bytes,
                            .held_anywhere_bytes = std::ranges::max(decision.reach, {}, &Reach::held_bytes).held_bytes};
  outbox_.add({.ticket = decision.ticket, .at = decision.situation.now, .what = std::move(placed)});
}

void Sharing::first_token(Ticket ticket, Time now) {
  if (self_) outbox_.add({.ticket = ticket, .at = now, .what = PeerUpdate::FirstToken{}});
}

void Sharing::ended(Ticket ticket, Outcome outcome, bool computed, const Usage& usage, Time now) {
  if (!self_) return;
  const PeerUpdate::Ended ended{.outcome = outcome, .computed = computed, .usage = usage};
  outbox_.add({.ticket = ticket, .at = now, .what = ended});
}

std::optional<PeerUpdate> Sharing::take_update() {
  if (!self_ || outbox_.empty()) return std::nullopt;
  return outbox_.take(*self_);
}

void Sharing::hear(const PeerUpdate& update, Observer* observer, Time now) {
  if (!self_ || update.gateway == self_) return;
  Peer& peer = peers_[update.gateway];
  peer.heard_at = now;
  const std::uint64_t last = std::exchange(peer.sequence, update.sequence);
  if (update.sequence == last) return;                    // it was sent again, for want of an answer
  if (update.sequence != last + 1) end_stays(peer, now);  // their ends may be among what was lost

  for (const PeerUpdate::Event& event : update.events) {
    const Time at = std::min(event.at, now);
    const auto known = peer.stays.find(event.ticket);
    if (const auto* placed = std::get_if<PeerUpdate::Placed>(&event.what)) {
      if (known != peer.stays.end() || peer.stays.size() >= stays_max) continue;
      auto peer_request = begin_stay(*placed, at, now);
      if (!peer_request) continue;
      peer.stays.emplace(event.ticket, std::move(*peer_request));
      if (observer != nullptr) observer->placed_elsewhere(placed->prompt, now);
    } else if (const auto* emptied = std::get_if<PeerUpdate::Emptied>(&event.what)) {
      hear_of_loss(*emptied, at);
    } else if (known == peer.stays.end()) {
      continue;
    } else if (const auto* ended = std::get_if<PeerUpdate::Ended>(&event.what)) {
      end_stay(known->second, *ended, at, now);
      peer.stays.erase(known);
    } else {
      PeerRequest& peer_request = known->second;
      fleet_[peer_request.pin.replica].load.first_token(peer_request.charge, at);
      if (peer_request.recent) units_.first_token(peer_request.unit_charge, now);
    }
  }
}

std::optional<Sharing::PeerRequest> Sharing::begin_stay(const PeerUpdate::Placed& placed, Time at, Time now) {
  const auto id = fleet_.find(placed.replica);
  const bool recent = now - at < recent_update_age;
  if (!id && recent) unknown_replica_ = placed.replica;
  if (!id) return std::nullopt;
  const Fingerprint& prompt = placed.prompt;
  Replica& replica = fleet_[*id];
  const Reach reach = index_.match_on(prompt.blocks, *id);
  Prediction prediction{.prompt_bytes = prompt.size_bytes,
                        .held_bytes = reach.held_bytes,
                        .footprint = index_.footprint(*id),
                        .era = replica.learner.era()};
  PeerRequest peer_request{
      .charge = replica.load.add(prompt.size_bytes, placed.held_bytes, prompt.stream, now, /*elsewhere=*/true)};
  const Candidate chosen{.id = *id, .reach = {.held_bytes = placed.held_bytes}, .replica = &replica};
  peer_request.unit_charge = recent ? units_.placed(prompt, chosen, now) : units_.placed_long_ago(prompt, chosen);
  peer_request.placed_at = at;
  peer_request.bounds = usage_bounds(prompt);
  peer_request.recent = recent;
  if (recent) {
    replica.learner.note_sent(prediction, index_.cache(*id));
    lag_seconds_ = std::lerp(lag_seconds_, std::min(to_seconds(now - at), lag_seconds_max), lag_memory);
    const Duration gap = std::min(now - std::exchange(last_arrival_, now), recent_update_age);
    arrivals_.measure(static_cast<double>(peer_request.charge.work), gap, now);
  }
  // We may count on what was sent after it, and would then take its miss for an eviction.
  peer_request.checkable = reach.held_bytes <= placed.held_bytes;
  peer_request.prediction = std::move(prediction);
  peer_request.pin = index_.pin(prompt.blocks, *id, peer_request.charge.ready_at, placed.held_anywhere_bytes);
  peer_request.hint = prompt.hint;
  peer_request.hint_was_new = hints_.note_if_new(prompt.hint, *id);
  return peer_request;
}

void Sharing::end_stay(PeerRequest& peer_request, const PeerUpdate::Ended& ended, Time at, Time now) {
  Replica& replica = fleet_[peer_request.pin.replica];
  const Usage usage = plausible(ended.usage, peer_request.bounds, at - peer_request.placed_at);
  if (ended.outcome == Outcome::served && peer_request.checkable && peer_request.pin.last != nullptr) {
    replica.learner.read_reply(peer_request.prediction, usage, index_.cache(replica.id));
  }
  if (ended.computed) {
    hints_.note(peer_request.hint, replica.id);
  } else if (did_no_work(ended.outcome) && !peer_request.charge.prefilled) {
    if (peer_request.recent) replica.learner.take_back(peer_request.prediction);
    if (peer_request.hint_was_new) hints_.forget(peer_request.hint, replica.id);
  }
  index_.release(peer_request.pin, ended.computed, replica.learner.output_bytes(usage), now);
  replica.load.remove(peer_request.charge, now);
  if (peer_request.recent) {
    units_.ended_elsewhere(peer_request.unit_charge, ended.outcome, usage, now);
  } else {
    units_.ended_long_ago(peer_request.unit_charge, ended.outcome, usage, at);
  }
}

// Since its start this gateway has watched the replica itself, and the other may only have lost its way there.
void Sharing::hear_of_loss(const PeerUpdate::Emptied& emptied, Time at) {
  const auto id = fleet_.find(emptied.replica);
  if (!id || at >= started_at_) return;
  fleet_[*id].learner.forget(index_.cache(*id));
  fleet_[*id].learner.take_loss();  // it has been told
}

// Most requests are served, so their prompts are taken to be cached.
void Sharing::end_stays(Peer& peer, Time now) {
  std::map<Ticket, PeerRequest> in_order(std::move_iterator(peer.stays.begin()), std::move_iterator(peer.stays.end()));
  peer.stays.clear();
  for (auto& [ticket, peer_request] : in_order) {
    if (!peer_request.recent) peer_request.unit_charge = {};  // nobody knows when it ended
    end_stay(peer_request, {.outcome = Outcome::cancelled, .computed = true}, now, now);
  }
}

// A gateway sees its own requests end first, and would take every place again. So each is sure of its share.
std::uint32_t Sharing::counted_against(std::uint32_t in_flight_max, const Load& load) const {
  const bool has_its_share = load.own_in_flight() >= std::max(1U, in_flight_max / gateways_);
  return has_its_share ? load.in_flight() : load.own_in_flight();
}

Unseen Sharing::unseen(Time now) const {
  if (gateways_ == 1 || now - last_arrival_ > recent_update_age) return {};
  return {.work = arrivals_.last_per_second().value_or(0) * lag_seconds_, .mean_work = arrivals_.mean_work()};
}

}  // namespace warmroute::core
