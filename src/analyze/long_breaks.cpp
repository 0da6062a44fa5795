#include "analyze/long_breaks.hpp"

#include <algorithm>
#include <ranges>
#include <span>
#include <unordered_map>

#include "analyze/comparison.hpp"

namespace warmroute::analyze {
namespace {

// Phrases that two prompts have in a row.
struct SharedRun {
  std::size_t start = 0;
  std::size_t end = 0;
  std::size_t earlier_start = 0;
  std::size_t earlier_end = 0;
  Hash last_phrase = 0;
};

// In order, and only those long enough to matter.
std::vector<SharedRun> shared_runs(std::span<const Phrase> ours, std::span<const Phrase> theirs) {
  std::unordered_map<Hash, std::size_t> places;
  for (std::size_t index = 0; index < theirs.size(); ++index) {
    if (theirs[index].telling()) places.emplace(theirs[index].hash, index);
  }
  std::vector<SharedRun> runs;
  std::size_t floor = 0;
  for (std::size_t index = 0; index < ours.size(); ++index) {
    const auto place = ours[index].telling() ? places.find(ours[index].hash) : places.end();
    if (place == places.end()) continue;
    std::size_t first = index;
    std::size_t their_first = place->second;
    for (; first > floor && their_first > 0 && ours[first - 1].hash == theirs[their_first - 1].hash; --first)
      --their_first;
    const auto [end, their_end] =
        std::ranges::mismatch(ours.subspan(first), theirs.subspan(their_first), {}, &Phrase::hash, &Phrase::hash);
    const Phrase& last = *(end - 1);
    if (last.end - ours[first].start >= blocked_bytes_min) {
      const auto backwards = std::ranges::reverse_view(std::span(ours.begin(), end));
      runs.push_back({ours[first].start, last.end, theirs[their_first].start, (their_end - 1)->end,
                      std::ranges::find_if(backwards, &Phrase::telling)->hash});
    }
    floor = static_cast<std::size_t>(end - ours.begin());
    index = floor - 1;
  }
  return runs;
}

// We have the earlier prompt's end, and then a reply to it.
bool goes_on_from(const Prompt& ours, const Prompt& theirs, std::span<const SharedRun> runs) {
  return std::ranges::any_of(runs, [&](const SharedRun& run) {
    if (run.earlier_end != theirs.text.size() || run.end >= ours.text.size()) return false;
    const Section& next = ours.sections[ours.section_at(run.end)];
    return next.start == run.end && next.source == Source::assistant;
  });
}

}  // namespace

std::optional<Break> find_long_break(const Prompt& ours, std::size_t at, const Prompt& theirs, std::size_t their_at) {
  auto runs = shared_runs(std::span(ours.phrases).subspan(ours.phrase_at(at)),
                          std::span(theirs.phrases).subspan(theirs.phrase_at(their_at)));
  std::erase_if(runs, [&](const SharedRun& run) { return run.start < at && run.earlier_start < their_at; });
  if (runs.empty()) return std::nullopt;
  const auto before = [&](const SharedRun& run, Fault fault) {
    return Break{.fault = fault,
                 .start = at,
                 .end = std::max(run.start, at),
                 .earlier_start = their_at,
                 .earlier_end = run.earlier_start + (std::max(run.start, at) - run.start)};
  };
  const Source source = ours.sections[ours.section_at(at)].source;
  if (goes_on_from(ours, theirs, runs)) {
    const SharedRun& run = runs.front();
    const std::size_t messages = ours.section_at(run.start) - std::min(ours.section_at(at), ours.section_at(run.start));
    if (theirs.section_at(run.earlier_start) >= theirs.section_at(their_at) + messages + 2)
      return before(run, Fault::summarised_history);
    return before(run, source <= Source::system ? Fault::passage : Fault::rewritten_history);
  }

  // The last, since search results may have some passages in common by chance.
  std::erase_if(runs, [&](const SharedRun& run) { return run.start + blocked_bytes_min > ours.template_end(at); });
  if (runs.empty() || (source != Source::system && source != Source::user)) return std::nullopt;
  Break found = before(runs.back(), Fault::passage);
  found.template_hash = runs.back().last_phrase;
  return found;
}

}  // namespace warmroute::analyze
