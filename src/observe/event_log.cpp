#include "observe/event_log.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace warmroute::observe {
namespace {

constexpr std::size_t options_max = 16;
constexpr std::size_t model_bytes_max = 200;
constexpr std::size_t sampled_replicas_max = 8;

template <class Item>
Slice append(std::vector<Item>& all, const auto& items) {
  const Slice slice{.start = static_cast<std::uint32_t>(all.size()), .size = static_cast<std::uint32_t>(items.size())};
  all.insert(all.end(), items.begin(), items.end());
  return slice;
}

double token_bytes_of(const Fingerprint& prompt, const core::Replica& replica) {
  return prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
}

// A prefill leg comes after its own request was recorded on the decode replica, which is no reuse.
std::uint32_t held_anywhere(const core::Decision& decision) {
  if (!decision.situation.prompt.is_prefill_leg)
    return std::ranges::max(decision.reach, {}, &core::Reach::held_bytes).held_bytes;
  const auto held = [](const core::Candidate& each) { return each.reach.held_bytes; };
  return held(std::ranges::max(decision.situation.candidates, {}, held));
}

Option option_of(const core::Decision& decision, std::size_t index) {
  const core::Candidate& candidate = decision.situation.candidates[index];
  const core::Replica& replica = *candidate.replica;
  const double token_bytes = token_bytes_of(decision.situation.prompt, replica);
  return {.replica = replica.key,
          .matched_tokens = static_cast<float>(candidate.reach.held_bytes / token_bytes),
          .queued_tokens = static_cast<float>(replica.load.queued_work(decision.situation.now) / token_bytes),
          .cost = decision.costs.empty() ? std::numeric_limits<float>::infinity()
                                         : static_cast<float>(decision.costs[index] / nominal_bytes_per_token),
          .in_flight = candidate.in_flight()};
}

}  // namespace

EngineFacts facts_of(const core::Replica& replica) {
  const double token_bytes = replica.learner.bytes_per_token();
  return {.key = replica.key,
          .bytes_per_token = token_bytes,
          .page_tokens = static_cast<double>(replica.learner.page_tokens()),
          .prefill_tokens_per_second = replica.load.prefill_bytes_per_second().value_or(0) / token_bytes};
}

void EventLog::placed(const core::Decision& decision) {
  const core::Situation& situation = decision.situation;
  const Fingerprint& prompt = situation.prompt;
  const Placed event{
      .ticket = decision.ticket,
      .replica = decision.chosen.id,
      .reason = decision.reason,
      .waited = decision.waited,
      .prompt = play(prompt, situation.now),
      .bounds = usage_bounds(prompt),
      .token_ids = prompt.token_ids,
      .sized = prompt.sized,
      .may_skip_cache = prompt.may_skip_cache || decision.reason == core::Reason::pull,
      .is_prefill_leg = prompt.is_prefill_leg,
      .only_decodes = decision.only_decodes,
      .held_there_bytes = decision.chosen.reach.held_bytes,
      .held_anywhere_bytes = held_anywhere(decision),
      .prompt_tokens = static_cast<float>(prompt.size_bytes / token_bytes_of(prompt, *decision.chosen.replica)),
      .candidates = static_cast<std::uint32_t>(situation.candidates.size()),
      .options = list_options(decision),
      .model = append(batch_.text, std::string_view(prompt.model).substr(0, model_bytes_max))};
  batch_.events.push_back({situation.now, event});
}

void EventLog::placed_elsewhere(const Fingerprint& prompt, Time now) {
  if (!prompt.blocks.empty()) batch_.events.push_back({now, play(prompt, now)});
}

void EventLog::first_token(core::Ticket ticket, const Account& account, std::string_view request_id, Time now) {
  const Slice id = append(batch_.text, request_id.substr(0, request_id_bytes_max));
  batch_.events.push_back({now, FirstToken{.ticket = ticket, .account = account, .request_id = id}});
}

void EventLog::ended(Ended end, std::string_view request_id, Time now) {
  end.request_id = append(batch_.text, request_id.substr(0, request_id_bytes_max));
  if (end.replica) end.engine = facts_of(router_.fleet()[*end.replica]);
  batch_.events.push_back({now, end});
}

Played EventLog::play(const Fingerprint& prompt, Time now) {
  if (prompt.blocks.empty()) return {.size_bytes = prompt.size_bytes};
  const core::Fleet& fleet = router_.fleet();
  if (prompts_++ % (1 + (fleet.active().size() / 4)) == 0) {
    fleet_bytes_ = 0;
    for (const core::ReplicaId id : fleet.active()) fleet_bytes_ += router_.index().cache(id).capacity_bytes();
  }
  Played played{.blocks = append(batch_.blocks, prompt.blocks),
                .size_bytes = prompt.size_bytes,
                .replica_ids = static_cast<std::uint32_t>(fleet.size()),
                .fleet_bytes = fleet_bytes_};

  // Random routing passes over replicas that are down, unless all are.
  const auto serving = fleet.serving(prompt);
  usable_.assign(serving.begin(), serving.end());
  std::erase_if(usable_, [&](core::ReplicaId id) { return !fleet[id].health.usable(now); });
  const auto candidates = usable_.empty() ? serving : usable_;
  played.has_no_choice = candidates.size() == 1;
  const std::size_t sampled = std::min(candidates.size(), sampled_replicas_max);
  const std::size_t drawn = random_.below(candidates.size());
  if (drawn >= sampled) return played;
  played.drawn = candidates[drawn];
  played.drawn_bytes = router_.index().cache(played.drawn).capacity_bytes();
  played.weight = static_cast<double>(candidates.size()) / static_cast<double>(sampled);
  return played;
}

Slice EventLog::list_options(const core::Decision& decision) {
  const auto candidates = decision.situation.candidates;
  order_.resize(candidates.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::swap(order_.front(), order_[static_cast<std::size_t>(&decision.chosen - candidates.data())]);
  if (order_.size() > options_max) {
    const auto rank = [&](std::size_t index) {
      return decision.costs.empty() ? -static_cast<double>(candidates[index].reach.held_bytes) : decision.costs[index];
    };
    std::ranges::partial_sort(order_.begin() + 1, order_.begin() + options_max, order_.end(), {}, rank);
    order_.resize(options_max);
  }
  const auto start = static_cast<std::uint32_t>(batch_.options.size());
  for (const std::size_t index : order_) batch_.options.push_back(option_of(decision, index));
  return {.start = start, .size = static_cast<std::uint32_t>(order_.size())};
}

}  // namespace warmroute::observe
