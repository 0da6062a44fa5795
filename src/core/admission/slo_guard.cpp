#include "core/admission/slo_guard.hpp"

#include <algorithm>
#include <cmath>

namespace warmroute::core {
namespace {

constexpr double first_token_margin = 0.75;
// A miss costs several hits, so a full pool does better to refuse it. A replica with room takes it, and the prefix
// spreads.
constexpr double away_yield = 0.6;

constexpr double token_deviations = 2.2;
constexpr double deviation_share_max = 0.15;  // more is a change of load, and not noise
// A step's fixed time does not grow with the requests. It is taken to be so much of the allowed time, or so much of
// what a lone request's token takes.
constexpr double fixed_token_share = 0.25;
constexpr double fixed_lone_share = 0.95;
constexpr double places_per_prefill = 3;
constexpr double reserved_share_max = 0.25;
constexpr double replies_remembered_min = 8;
constexpr double replies_remembered_max = 32;
constexpr std::uint32_t replies_min = 4;
constexpr double output_tokens_min = 4;
constexpr Duration cost_lifetime = 2min;

// While tokens take less than this share of the allowed time, prefill is held to a share of the replica's.
constexpr double surge_slowness_max = 0.6;
constexpr double delivered_pace_headroom = 2;
constexpr double prefill_share_min = 0.6;
constexpr double prefill_burst_seconds = 3;
constexpr double prefill_seconds_max = 3600;

}  // namespace

void SloGuard::add_replica(ReplicaId replica) {
  if (replica >= records_.size()) records_.resize(replica + 1);
  records_[replica] = {};
}

void SloGuard::note_placed(const Replica& replica, const Load::Charge& charge, Time now) {
  if (slo_.per_token == Duration::zero()) return;
  Record& record = records_[replica.id];
  const TokenCost& cost = record.cost;
  const double slowness = cost.token_seconds / to_seconds(slo_.per_token);
  if (slowness > surge_slowness_max) return;
  const double share = std::max(cost.replies > 0 ? 1 - slowness : 0, prefill_share_min);
  const double seconds = static_cast<double>(charge.work) / (share * work_per_second(replica));
  record.prefill_paid_at = std::max(record.prefill_paid_at, now) + from_seconds(std::min(seconds, prefill_seconds_max));
}

// Plain replies tell it only roughly, so the guess errs towards letting in more than has been seen to work.
double SloGuard::work_per_second(const Replica& replica) const {
  const double guess = std::max(replica.load.work_per_second(),
                                delivered_pace_headroom * replica.load.delivered_pace().last_per_second().value_or(0));
  return records_[replica.id].prefill.last_per_second().value_or(guess);
}

void SloGuard::note_first_token(ReplicaId replica, const Load::Charge& charge, Time now) {
  if (!slo_.is_set()) return;
  records_[replica].prefill.measure(static_cast<double>(charge.work) + first_token_work, charge.prefill_time, now);
}

void SloGuard::note_served(const Replica& replica, const Load::Charge& charge, const Usage& usage, Time now) {
  if (slo_.per_token == Duration::zero()) return;
  const double output_tokens = usage.output_tokens.value_or(usage.output_events);
  // A plain reply shows no first token. Its client has no cause to complain while the whole takes as long as promised.
  const Duration plain_prefill =
      std::min({charge.ready_at - charge.sent_at, slo_.first_token, (now - charge.sent_at) / 4});
  const Time began_at = charge.first_token_at.value_or(charge.sent_at + plain_prefill);
  TokenCost& cost = records_[replica.id].cost;
  if (output_tokens < output_tokens_min) {
    cost.replies = std::max(cost.replies, 1U);
    return;
  }
  if (now - cost.measured_at > cost_lifetime) cost = {};
  cost.measured_at = now;
  const double token_seconds = to_seconds(now - began_at) / (output_tokens - 1);
  const double requests = ((charge.in_flight + replica.load.in_flight()) / 2.0) + replica.load.foreign_requests(now);
  if (requests < 1.5 || token_seconds < cost.lone_token_seconds) cost.lone_token_seconds = token_seconds;
  const double remembered = std::clamp(requests, replies_remembered_min, replies_remembered_max);
  const double weight = 1 / std::min<double>(++cost.replies, remembered);
  cost.requests = std::lerp(cost.requests, requests, weight);
  cost.token_seconds = std::lerp(cost.token_seconds, token_seconds, weight);
  cost.deviation = std::lerp(cost.deviation, std::abs(token_seconds - cost.token_seconds), weight);
  cost.output_tokens = std::lerp(cost.output_tokens, output_tokens, weight);
}

bool SloGuard::narrow(const Fingerprint& prompt, std::vector<Candidate>& candidates, Duration waited, double yield,
                      Time now) const {
  if (!slo_.is_set() || prompt.size_bytes == 0) return true;
  const auto held = [&](const Candidate& each) { return std::min(each.reach.held_bytes, prompt.size_bytes); };
  const double home_bytes = held(std::ranges::max(candidates, {}, held)) - (home_margin_share * prompt.size_bytes);
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const Load& load = candidate.replica->load;
    if (load.in_flight() == 0) return false;  // it cannot do better, and only requests renew what we know of it
    const double work = prefill_work(held(candidate), prompt.size_bytes);
    const double share = 1 - std::max(yield, held(candidate) < home_bytes ? away_yield : 0);
    return !starts_in_time(candidate, work, waited, share, now) || !keeps_pace(*candidate.replica, work, share, now);
  });
  return !candidates.empty();
}

bool SloGuard::starts_in_time(const Candidate& candidate, double work, Duration waited, double share, Time now) const {
  const Load& load = candidate.replica->load;
  if (slo_.first_token == Duration::zero()) return true;
  const bool lacks_memory = candidate.replica->learner.capacity_source() == CapacitySource::reported &&
                            candidate.cache->pinned_bytes() >= candidate.cache->capacity_bytes();
  if (lacks_memory) return false;
  const auto speed = records_[candidate.id].prefill.last_per_second();
  if (!speed) return !load.is_swamped(now);
  const double seconds = (first_token_margin * to_seconds(slo_.first_token)) - to_seconds(waited);
  return load.queued_work(now) <= share * share * ((seconds * *speed) - work);
}

// A long prefill has to find several places free. So when few are, they go to the requests that cost least.
bool SloGuard::keeps_pace(const Replica& replica, double work, double share, Time now) const {
  if (slo_.per_token == Duration::zero()) return true;
  const Record& record = records_[replica.id];
  const TokenCost& cost = record.cost;
  // In a surge, prefill could keep the replies from ending that would tell us of it.
  if (to_seconds(record.prefill_paid_at - now) > share * share * prefill_burst_seconds) return false;
  const double allowed = to_seconds(slo_.per_token);
  const double fixed =
      std::max(fixed_token_share * allowed, fixed_lone_share * std::min(cost.lone_token_seconds, allowed));
  const double slow =
      cost.token_seconds + (token_deviations * std::min(cost.deviation, deviation_share_max * cost.token_seconds));
  if (cost.replies < replies_min || now - cost.measured_at > cost_lifetime || slow <= fixed) return true;
  const double places = cost.requests * (allowed - fixed) / (slow - fixed);
  const double usual_seconds = cost.token_seconds * cost.output_tokens / cost.requests;
  const double usual_requests = work / (work_per_second(replica) * usual_seconds);
  const double reserved = std::min(places_per_prefill * usual_requests, reserved_share_max * places);
  const double requests = replica.load.in_flight() + replica.load.foreign_requests(now);
  return requests + 1 + std::floor(reserved) <= places * share;
}

}  // namespace warmroute::core
