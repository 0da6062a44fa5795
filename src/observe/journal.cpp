#include "observe/journal.hpp"

#include <algorithm>
#include <utility>

#include "observe/event_log.hpp"

namespace warmroute::observe {

void Journal::write(const Placed& placed, const Batch& batch, Time now) {
  Entry& entry = entries_[placed.ticket % entries_max];
  if (entry.ticket > placed.ticket) return;
  newest_ = std::max(newest_, placed.ticket);
  entry.attempts = std::exchange(entry.ticket, placed.ticket) == placed.ticket ? entry.attempts + 1 : 1;
  entry.request_id.clear();
  entry.model = batch.text_of(placed.model);
  entry.route = {};
  entry.placed_at = now;
  entry.reason = placed.reason;
  entry.prompt_tokens = placed.prompt_tokens;
  entry.candidates = placed.candidates;
  entry.outcome.reset();
  entry.usage = {};
  entry.time_to_first_token = entry.duration = std::nullopt;
  const auto options = Batch::part_of(batch.options, placed.options);
  entry.options.assign(options.begin(), options.end());
}

Entry* Journal::find(core::Ticket ticket) {
  Entry& entry = entries_[ticket % entries_max];
  return entry.ticket == ticket ? &entry : nullptr;
}

const Entry* Journal::find(std::string_view request_id) const {
  request_id = request_id.substr(0, EventLog::request_id_bytes_max);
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

}  // namespace warmroute::observe
