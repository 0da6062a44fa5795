#include "core/split/splitter.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

// Without an SLO, a first token may take as long as so many later ones: 2 s against 50 ms.
constexpr double usual_tokens_per_first_token = 40;
constexpr Duration usual_first_token = 2s;
constexpr double prefills_per_first_token = 3;
constexpr double assumed_output_tokens = 200;
// An operator who splits a fleet wants steady tokens, so a stall counts for more than its share of a reply.
constexpr double steadiness_weight = 20;
constexpr double queue_weight = 2;
constexpr double queue_share_min = 0.5;
constexpr double stall_weight_for_whole_queue = 200;
constexpr double fullness_weight = 2;
constexpr double memory_share_max = 0.85;
constexpr double overflow_weight = 10;
constexpr double demand_memory = 0.998;
constexpr double wanted_prefill_load = 0.8;

constexpr double llm_d_tokens_min = 512;
constexpr double dynamo_tokens_min = 2048;
constexpr double dynamo_share_min = 0.7;

double missing_bytes(const Fingerprint& prompt, const Reach& reach) {
  return prompt.size_bytes - std::min(prompt.size_bytes, reach.held_bytes);
}

double share_of_cache(const Candidate& candidate, double bytes) {
  return bytes / std::max(static_cast<double>(candidate.cache->capacity_bytes()), 1.0);
}

double token_seconds(const Load& load) { return 1 / load.decode_pace().last_per_second().value_or(50); }

bool takes_handover(const Replica& replica, const Fingerprint& prompt) {
  if (replica.role == Role::prefill || replica.handover == Handover::impossible) return false;
  return replica.handover == Handover::required ? prompt.may_split_rooms : prompt.may_split;
}

bool splits_by(SplitRule rule, const Fingerprint& prompt, const Candidate& decoder) {
  const double bytes = missing_bytes(prompt, decoder.reach);
  const double tokens = bytes / decoder.replica->learner.bytes_per_token();
  if (rule == SplitRule::llm_d) return tokens >= llm_d_tokens_min;
  return rule == SplitRule::always || tokens >= dynamo_tokens_min || bytes >= dynamo_share_min * prompt.size_bytes;
}

}  // namespace

void Splitter::configure(const SplitSettings& settings, const ServiceLevel& slo) {
  settings_ = settings;
  per_token_ = slo.per_token;
  first_token_ = slo.first_token > Duration::zero() ? slo.first_token : usual_first_token;
  const bool has_both = slo.first_token > Duration::zero() && slo.per_token > Duration::zero();
  tokens_per_first_token_ =
      has_both ? to_seconds(slo.first_token) / to_seconds(slo.per_token) : usual_tokens_per_first_token;
}

std::optional<Splitter::Offer> Splitter::best_offer(const Fingerprint& prompt, std::span<const Reach> reach,
                                                    Time now) const {
  std::optional<Offer> best;
  if (!fleet_.has_roles() || prompt.is_prefill_leg || !(prompt.may_split || prompt.may_split_rooms)) return best;
  for (const ReplicaId id : fleet_.serving(prompt.model)) {
    const Replica& replica = fleet_[id];
    if (!Fleet::can_prefill(replica, prompt) || !replica.health.usable(now)) continue;
    const double speed = replica.load.work_per_second();
    const double work =
        prefill_work(std::min(reach[id].held_bytes, prompt.size_bytes), prompt.size_bytes) + first_token_work;
    const Offer offer{.queue_seconds = replica.load.queued_work(now) / speed,
                      .own_seconds = work / speed,
                      .work_per_second = speed,
                      .usual_seconds = std::max(replica.load.prefill_pace().mean_work(), first_token_work) / speed};
    if (!best || offer.seconds() < best->seconds()) best = offer;
  }
  return best;
}

Splitter::Help Splitter::plan(const Situation& situation, std::span<const Reach> reach, Choice& choice,
                              bool may_change_replica) {
  const Fingerprint& prompt = situation.prompt;
  const Candidate& alone = *choice.candidate;
  const bool is_required = alone.replica->handover == Handover::required && takes_handover(*alone.replica, prompt);
  const auto offer = best_offer(prompt, reach, situation.now);
  if (!offer) return is_required ? Help{.is_split = true} : plan_pull(situation, reach, choice);

  const bool is_ours = settings_.rule == SplitRule::automatic;
  const Candidate* decoder = takes_handover(*alone.replica, prompt) ? &alone : nullptr;
  if (may_change_replica && (is_ours || decoder == nullptr)) decoder = roomiest(situation, *offer);
  if (decoder == nullptr) return plan_pull(situation, reach, choice);
  const bool splits =
      is_required || (is_ours ? pays(situation, alone, *decoder, *offer) : splits_by(settings_.rule, prompt, *decoder));
  if (!splits) return plan_pull(situation, reach, choice);
  choice = {.candidate = decoder, .reason = may_change_replica ? Reason::decode : choice.reason};
  const double seconds = offer->seconds() + transfer_seconds(situation, *decoder, *offer);
  return {.is_split = true,
          .moved_bytes = static_cast<std::uint32_t>(missing_bytes(prompt, decoder->reach)),
          .due_at = situation.now + from_seconds(std::min(seconds, 3600.0))};
}

double Splitter::transfer_seconds(const Situation& situation, const Candidate& decoder, const Offer& offer) const {
  return transfers_.seconds(missing_bytes(situation.prompt, decoder.reach), offer.work_per_second, situation.now);
}

// A reply is slower by about the share that its replica is fuller than the others, in requests and in memory.
const Candidate* Splitter::roomiest(const Situation& situation, const Offer& offer) const {
  const Time now = situation.now;
  const auto requests = [&](const Candidate& each) {
    return each.in_flight() + each.replica->load.foreign_requests(now) + 1;
  };
  const auto memory = [&](const Candidate& each) {
    return share_of_cache(each,
                          static_cast<double>(each.replica->load.running_bytes()) + situation.prompt.size_bytes + 1);
  };
  const double most_requests = requests(std::ranges::max(situation.candidates, {}, requests));
  const double most_memory = memory(std::ranges::max(situation.candidates, {}, memory));
  const Candidate* best = nullptr;
  double best_seconds = 0;
  for (const Candidate& candidate : situation.candidates) {
    if (!takes_handover(*candidate.replica, situation.prompt)) continue;
    const Load& load = candidate.replica->load;
    const double fullness = ((requests(candidate) / most_requests) + (memory(candidate) / most_memory)) / 2;
    const double needed_bytes =
        static_cast<double>(candidate.cache->pinned_bytes()) + missing_bytes(situation.prompt, candidate.reach);
    const double overflow = std::max(0.0, share_of_cache(candidate, needed_bytes) - memory_share_max);
    const double seconds =
        transfer_seconds(situation, candidate, offer) + (load.queued_work(now) / offer.work_per_second) +
        (fullness_weight * (fullness + (overflow_weight * overflow)) * tokens_per_first_token_ * token_seconds(load));
    if (best != nullptr && seconds >= best_seconds) continue;
    best = &candidate;
    best_seconds = seconds;
  }
  return best;
}

// A second of prefill stalls each running reply, and the next to come. Spread over a reply's tokens, that counts for
// this many seconds before a first token.
double Splitter::stall_weight(const Load& load, const Fingerprint& prompt) const {
  double output_tokens = load.decode_pace().mean_work();
  if (output_tokens == 0)
    output_tokens = prompt.output_tokens_max > 0 ? prompt.output_tokens_max : assumed_output_tokens;
  return steadiness_weight * (load.in_flight() + 1) * tokens_per_first_token_ / output_tokens;
}

bool Splitter::pays(const Situation& situation, const Candidate& alone, const Candidate& decoder,
                    const Offer& offer) const {
  const Fingerprint& prompt = situation.prompt;
  const Load& load = alone.replica->load;
  const double speed = load.prefill_pace().last_per_second().value_or(offer.work_per_second);
  const double own_seconds =
      prefill_work(std::min(alone.reach.held_bytes, prompt.size_bytes), prompt.size_bytes) / speed;
  const double together = (load.queued_work(situation.now) / speed) + own_seconds;
  const double apart = offer.seconds() + transfer_seconds(situation, decoder, offer);
  const double allowed = std::max(to_seconds(first_token_), prefills_per_first_token * offer.usual_seconds);
  const double stalling = stall_weight(load, prompt);
  // The prefill replicas are behind. The more a stall would cost, the longer they are still waited for.
  const double queue_share = std::clamp(stalling / stall_weight_for_whole_queue, queue_share_min, 1.0);
  if (apart > together && offer.queue_seconds > queue_share * allowed) return false;
  // Those that come to the prefill replica later wait for this one too.
  const double delaying = queue_weight * offer.queue_seconds * offer.own_seconds / offer.usual_seconds;
  return apart + delaying < together + (own_seconds * stalling);
}

const PullCost* Splitter::pull_cost(const Fingerprint& prompt, const Replica& any, Time now) {
  if (!settings_.pulls_prefixes || !prompt.may_split || prompt.is_prefill_leg) return nullptr;
  const double speed = any.load.work_per_second();
  const double work_per_byte = speed / pulls_.bytes_per_second(speed, now);
  pull_cost_ = {.fixed_work = work_per_byte * TransferTime::fixed_bytes, .work_per_byte = work_per_byte};
  return &pull_cost_;
}

Splitter::Help Splitter::plan_pull(const Situation& situation, std::span<const Reach> reach, Choice& choice) {
  if (situation.pull == nullptr) return {};
  const Time now = situation.now;
  const auto held = [&](ReplicaId id) { return fleet_[id].health.usable(now) ? reach[id].held_bytes : 0; };
  const auto serving = fleet_.serving(situation.prompt);
  const ReplicaId source = std::ranges::max(serving, {}, held);
  const Candidate& chosen = *choice.candidate;
  const std::uint32_t own_bytes = chosen.reach.held_bytes;
  if (held(source) <= own_bytes || situation.pull->if_quicker(own_bytes, held(source)) == 0) return {};
  choice.reason = Reason::pull;
  ++counts_.pulled_requests;
  const Load& load = chosen.replica->load;
  const double rest_seconds = prefill_work(held(source), situation.prompt.size_bytes) / load.work_per_second();
  const Time due_at = now + from_seconds(rest_seconds);
  const bool can_be_timed = load.queued_work(now) == 0 && load.prefill_pace().last_per_second();
  return {.source = source,
          .moved_bytes = held(source) - own_bytes,
          .due_at = due_at,
          .timed_from = can_be_timed ? std::optional(due_at) : std::nullopt};
}

// Any first token waits for the step in progress and then for its own.
void Splitter::note_first_token(const Help& help, const Replica& replica, Time now) {
  if (!help.timed_from || replica.load.queued_work(now) > 0) return;
  const double seconds = to_seconds(now - *help.timed_from) - (1.5 * token_seconds(replica.load));
  (help.is_split ? transfers_ : pulls_).measure(help.moved_bytes, seconds, now);
}

// A full replica decodes as many replies as its memory holds.
void Splitter::note_served(const Replica& replica, const Load::Charge& charge, const Usage& usage, Time now) {
  prefill_seconds_ =
      (prefill_seconds_ * demand_memory) + (static_cast<double>(charge.work) / replica.load.work_per_second());
  decode_seconds_ *= demand_memory;
  const double output_tokens = usage.output_tokens.value_or(usage.output_events);
  if (output_tokens <= 1 || replica.learner.capacity_source() == CapacitySource::assumed) return;
  const double held_tokens = (charge.prompt_bytes / replica.learner.bytes_per_token()) + (output_tokens / 2);
  const double taken_seconds = std::max(0.0, to_seconds(now - charge.first_token_at.value_or(charge.ready_at)));
  const double seconds = per_token_ > Duration::zero() ? output_tokens * to_seconds(per_token_) : taken_seconds;
  decode_seconds_ += seconds * held_tokens / replica.learner.capacity_tokens();
}

SplitStatus Splitter::status(Time now) const {
  SplitStatus status = counts_;
  const double prefill = prefill_seconds_ / wanted_prefill_load;
  if (decode_seconds_ > 0) status.wanted_prefill_share = prefill / (prefill + decode_seconds_);
  status.transfer_bytes_per_second =
      std::max(transfers_.measured_bytes_per_second(now), pulls_.measured_bytes_per_second(now));
  return status;
}

}  // namespace warmroute::core
