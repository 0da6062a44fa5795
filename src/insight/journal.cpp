#include "insight/journal.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "base/prefetch.hpp"

namespace warmroute::insight {
namespace {

constexpr std::size_t options_max = 16;
constexpr std::size_t model_bytes_max = 200;

double token_bytes_of(const Fingerprint& prompt, const core::Replica& replica) {
  return prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token();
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

void Journal::write(const core::Decision& decision) {
  Entry& entry = entries_[decision.ticket % entries_max];
  if (entry.ticket > decision.ticket) return;
  const core::Situation& situation = decision.situation;
  newest_ = std::max(newest_, decision.ticket);
  entry.attempts = std::exchange(entry.ticket, decision.ticket) == decision.ticket ? entry.attempts + 1 : 1;
  entry.request_id.clear();
  entry.model.assign(situation.prompt.model, 0, model_bytes_max);
  entry.route = {};
  entry.placed_at = situation.now;
  entry.reason = decision.reason;
  entry.prompt_tokens =
      static_cast<float>(situation.prompt.size_bytes / token_bytes_of(situation.prompt, *decision.chosen.replica));
  entry.candidates = situation.candidates.size();
  entry.outcome.reset();
  entry.usage = {};
  entry.time_to_first_token = entry.duration = std::nullopt;

  order_.resize(situation.candidates.size());
  std::iota(order_.begin(), order_.end(), 0);
  std::swap(order_.front(), order_[static_cast<std::size_t>(&decision.chosen - situation.candidates.data())]);
  if (order_.size() > options_max) {
    const auto rank = [&](std::size_t index) {
      return decision.costs.empty() ? -static_cast<double>(situation.candidates[index].reach.held_bytes)
                                    : decision.costs[index];
    };
    std::ranges::partial_sort(order_.begin() + 1, order_.begin() + options_max, order_.end(), {}, rank);
    order_.resize(options_max);
  }
  entry.options.clear();
  for (const std::size_t index : order_) entry.options.push_back(option_of(decision, index));
  fetch_ahead(decision.ticket);
}

// By its next turn an entry has left the processor's caches. Its own fields must come before what they point to.
void Journal::fetch_ahead(core::Ticket ticket) const {
  prefetch(&entries_[(ticket + 2) % entries_max], sizeof(Entry));
  const Entry& next = entries_[(ticket + 1) % entries_max];
  prefetch(next.request_id.data(), 1);
  prefetch(next.options.data(), next.options.size() * sizeof(Option));
}

Entry* Journal::find(core::Ticket ticket) {
  Entry& entry = entries_[ticket % entries_max];
  return entry.ticket == ticket ? &entry : nullptr;
}

const Entry* Journal::find(std::string_view request_id) const {
  request_id = request_id.substr(0, request_id_bytes_max);
  const Entry* found = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.request_id == request_id && entry.ticket > (found == nullptr ? 0 : found->ticket)) found = &entry;
  }
  return found;
}

std::vector<Entry> Journal::latest(std::size_t count) const {
  std::vector<Entry> latest;
  for (core::Ticket ticket = newest_; ticket > 0 && newest_ - ticket < entries_max && latest.size() < count; --ticket) {
    const Entry& entry = entries_[ticket % entries_max];
    if (entry.ticket == ticket && !entry.request_id.empty()) latest.emplace_back(entry).options.resize(1);
  }
  return latest;
}

}  // namespace warmroute::insight
