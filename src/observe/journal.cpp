#include "observe/journal.hpp"

#include "observe/event_log.hpp"

namespace warmroute::observe {

Journal::Number Journal::write(const Placed& placed, const Batch& batch, Number earlier, Time now) {
  const Number number = find(earlier) == nullptr ? ++newest_ : earlier;
  Entry& entry = entries_[number % entries_max];
  entry.attempts = number == earlier ? entry.attempts + 1 : 1;
  if (number != earlier) entry.waited_for = placed.waited;
  entry.wait.reset();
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
  return number;
}

Entry* Journal::find(Number number) {
  return number > 0 && newest_ - number < entries_max ? &entries_[number % entries_max] : nullptr;
}

const Entry* Journal::find(std::string_view request_id) const {
  request_id = request_id.substr(0, EventLog::request_id_bytes_max);
  for (Number number = newest_; number > 0 && newest_ - number < entries_max; --number) {
    if (const Entry& entry = entries_[number % entries_max]; entry.request_id == request_id) return &entry;
  }
  return nullptr;
}

std::vector<Entry> Journal::latest(std::size_t count) const {
  std::vector<Entry> latest;
  for (Number number = newest_; number > 0 && newest_ - number < entries_max && latest.size() < count; --number) {
    const Entry& entry = entries_[number % entries_max];
    if (!entry.request_id.empty()) latest.emplace_back(entry).options.resize(1);
  }
  return latest;
}

}  // namespace warmroute::observe
