#include "analyze/comparison.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <span>

#include "analyze/long_breaks.hpp"
#include "analyze/values.hpp"

namespace warmroute::analyze {
namespace {

constexpr std::size_t steps_max = 12;

// Two prompts, at offsets that correspond.
struct Fork {
  const Prompt& ours;
  const Prompt& theirs;
  std::size_t at = 0;
  std::size_t their_at = 0;

  [[nodiscard]] bool has_ended() const { return at >= ours.text.size() || their_at >= theirs.text.size(); }
};

std::size_t equal_bytes(const Fork& fork) {
  const std::string_view ours = std::string_view(fork.ours.text).substr(fork.at);
  const std::string_view theirs = std::string_view(fork.theirs.text).substr(fork.their_at);
  const std::size_t size = std::min(ours.size(), theirs.size());
  constexpr std::size_t stride = 256;
  std::size_t count = 0;
  while (count + stride <= size && ours.substr(count, stride) == theirs.substr(count, stride)) count += stride;
  while (count < size && ours[count] == theirs[count]) ++count;
  return count;
}

// How many leading elements hold the same things in another order. Sums of hashes do not depend on order.
template <class T, class HashOf>
std::size_t shuffled_count(std::span<const T> ours, std::span<const T> theirs, HashOf hash_of) {
  std::size_t count = 0;
  Hash balance = 0;
  for (std::size_t index = 0; index < std::min(ours.size(), theirs.size()); ++index) {
    const bool was_open = balance != 0;
    balance += hash_of(ours[index]) - hash_of(theirs[index]);
    if (was_open && balance == 0) count = index + 1;
  }
  return count;
}

template <class T>
Break covering(Fault fault, std::span<const T> ours, std::span<const T> theirs, std::size_t count) {
  return {.fault = fault,
          .start = ours[0].start,
          .end = ours[count - 1].end,
          .earlier_start = theirs[0].start,
          .earlier_end = theirs[count - 1].end};
}

std::span<const Section> definitions_from(const Prompt& prompt, std::size_t at) {
  const auto rest = std::span(prompt.sections).subspan(prompt.section_at(at));
  const auto is_other = [&rest](const Section& each) {
    return each.source != Source::definition || std::string_view(each.place.member) != rest[0].place.member;
  };
  return {rest.begin(), std::ranges::find_if(rest, is_other)};
}

std::optional<Break> find_shuffled_definitions(const Fork& fork) {
  const auto ours = definitions_from(fork.ours, fork.at);
  const auto theirs = definitions_from(fork.theirs, fork.their_at);
  const auto digest = [](const Section& section) { return section.digest; };
  if (const std::size_t count = shuffled_count(ours, theirs, digest); count > 0) {
    const bool documents = std::string_view(ours[0].place.member) == "documents";
    return covering(documents ? Fault::reordered_documents : Fault::reordered_tools, ours, theirs, count);
  }
  const auto same_end = std::ranges::mismatch(ours, theirs, {}, &Section::digest, &Section::digest).in1;
  if (same_end == ours.begin()) return std::nullopt;
  return covering(Fault::reordered_keys, ours, theirs, static_cast<std::size_t>(same_end - ours.begin()));
}

// Short phrases, such as "Document 2:", number what follows and do not move with it.
std::optional<Break> find_shuffled_text(const Fork& fork) {
  const auto telling_from = [](const Prompt& prompt, std::size_t at) {
    std::vector<Phrase> telling;
    std::ranges::copy_if(std::span(prompt.phrases).subspan(prompt.phrase_at(at)), std::back_inserter(telling),
                         &Phrase::telling);
    return telling;
  };
  const auto ours = telling_from(fork.ours, fork.at);
  const auto theirs = telling_from(fork.theirs, fork.their_at);
  const auto hash = [](const Phrase& phrase) { return phrase.hash; };
  const std::size_t count = shuffled_count<Phrase>(ours, theirs, hash);
  // If the first are equal, the prompts part for another reason.
  if (count == 0 || ours[0].hash == theirs[0].hash) return std::nullopt;
  Break found = covering<Phrase>(Fault::reordered_documents, ours, theirs, count);
  found.start = fork.ours.phrases[fork.ours.phrase_at(fork.at)].start;

  // Each list ends with the short phrases of another document.
  const auto finish_line = [](const Prompt& prompt, std::size_t end) -> std::size_t {
    return std::min<std::size_t>(prompt.text.find('\n', end - 1), prompt.sections[prompt.section_at(end - 1)].end);
  };
  found.end = std::max(finish_line(fork.ours, found.end), fork.at + 1);
  found.earlier_end = finish_line(fork.theirs, found.earlier_end);
  return found;
}

// Our messages are the earlier prompt's last ones, and go on with the reply to them.
std::optional<Break> find_trimmed_history(const Fork& fork) {
  const std::size_t start = fork.ours.sections[fork.ours.section_at(fork.at)].start;
  // Where messages repeat, every place looks right almost to its end.
  constexpr std::size_t readings_max = 32;
  std::size_t read_bytes = 0;
  for (const Section& kept : std::span(fork.theirs.sections).subspan(fork.theirs.section_at(fork.their_at) + 1)) {
    const std::size_t end = start + (fork.theirs.text.size() - kept.start);
    if (end <= fork.at || end >= fork.ours.text.size()) continue;
    const Section& next = fork.ours.sections[fork.ours.section_at(end)];
    if (next.start != end || next.source != Source::assistant) continue;
    if (read_bytes > readings_max * fork.ours.text.size()) break;
    const std::size_t equal = equal_bytes({fork.ours, fork.theirs, start, kept.start});
    read_bytes += equal;
    if (equal < end - start) continue;
    return Break{.fault = Fault::trimmed_history,
                 .start = start,
                 .end = start,
                 .earlier_start = kept.start,
                 .earlier_end = kept.start};
  }
  return std::nullopt;
}

std::optional<Break> explain(const Fork& fork) {
  const auto value = find_value(fork.ours, fork.at, fork.theirs, fork.their_at);
  if (auto found = find_shuffled_definitions(fork)) return found;
  if (auto found = find_trimmed_history(fork)) return found;
  if (value && (value->fault == Fault::timestamp || value->fault == Fault::uuid)) return value;
  if (auto found = find_shuffled_text(fork)) return found;
  return value;
}

// The parts of one date may differ apart, as its day and its hour do.
void add_step(Comparison::Step step, std::vector<Comparison::Step>& steps) {
  const bool same_date = !steps.empty() && step.cause.fault == Fault::timestamp &&
                         steps.back().cause.fault == Fault::timestamp && step.cause.start <= steps.back().cause.end;
  if (!same_date) return steps.push_back(step);
  step.cause.start = steps.back().cause.start;
  step.cause.earlier_start = steps.back().cause.earlier_start;
  steps.back() = step;
}

Fork fork_after(const Prompt& prompt, const Prompt& earlier, const Comparison& comparison) {
  if (comparison.steps.empty()) return {prompt, earlier, comparison.prefix_bytes, comparison.prefix_bytes};
  const Comparison::Step& last = comparison.steps.back();
  return {prompt, earlier, last.cause.end + last.equal_bytes, last.cause.earlier_end + last.equal_bytes};
}

void take_step(const Fork& fork, const Break& cause, Comparison& comparison) {
  Comparison::Step step{.cause = cause,
                        .equal_bytes = equal_bytes({fork.ours, fork.theirs, cause.end, cause.earlier_end})};
  if (!comparison.steps.empty()) step.moved_bytes = comparison.steps.back().moved_bytes;
  if (is_value(cause.fault) || cause.fault == Fault::passage) step.moved_bytes += cause.end - fork.at;
  const std::size_t end = cause.end + step.equal_bytes;
  step.shared_bytes = std::max(comparison.mended_bytes(), end - std::min(end, step.moved_bytes));
  add_step(step, comparison.steps);
}

// Drops the steps from the first that has too little behind it.
void drop_idle_steps(const Prompt& prompt, Comparison& comparison) {
  for (std::size_t index = comparison.steps.size(); index-- > 0;) {
    const Break& cause = comparison.steps[index].cause;
    std::size_t behind =
        comparison.mended_bytes() - (index == 0 ? comparison.prefix_bytes : comparison.steps[index - 1].shared_bytes);
    if (cause.fault == Fault::value || cause.fault == Fault::user_name) {
      behind = std::min(behind, std::max(prompt.template_end(cause.start), cause.end) - cause.end);
    }
    if (behind < blocked_bytes_min) comparison.steps.resize(index);
  }
}

}  // namespace

Comparison compare(const Prompt& prompt, const Prompt& earlier) {
  constexpr int long_breaks_max = 3;
  Comparison comparison{.prefix_bytes = equal_bytes({.ours = prompt, .theirs = earlier}), .steps = {}};
  // Unrelated passages look like a row of values, so one is looked for only where no value has proved to matter.
  for (int count = 0;; ++count) {
    for (std::size_t steps = 0; steps < steps_max; ++steps) {
      const Fork fork = fork_after(prompt, earlier, comparison);
      const auto cause = fork.has_ended() ? std::nullopt : explain(fork);
      if (!cause) break;
      take_step(fork, *cause, comparison);
    }
    drop_idle_steps(prompt, comparison);
    const Fork fork = fork_after(prompt, earlier, comparison);
    if (fork.has_ended() || count == long_breaks_max) return comparison;
    const auto cause = find_long_break(prompt, fork.at, earlier, fork.their_at);
    if (!cause) return comparison;
    take_step(fork, *cause, comparison);
  }
}

}  // namespace warmroute::analyze
