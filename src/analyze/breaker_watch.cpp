#include "analyze/breaker_watch.hpp"

#include <algorithm>
#include <span>

namespace warmroute::analyze {
namespace {

using Phrases = std::span<const Phrase>;

// Of the samples, so many must be broken at one place to name it, and fewer than so many to stop.
constexpr std::ptrdiff_t samples_to_raise = 6;
constexpr std::ptrdiff_t samples_to_keep = 2;

constexpr std::size_t telling_bytes_min = 512;
constexpr std::size_t gap_bytes_max = 400;  // a value, and the rest of the phrases that it touches
constexpr std::size_t gap_phrases_max = 32;
constexpr int gaps_max = 4;

// Drops the phrases that both start with, and returns their size.
std::size_t skip_equal(Phrases& ours, Phrases& theirs) {
  const auto [our_rest, their_rest] = std::ranges::mismatch(ours, theirs, {}, &Phrase::hash, &Phrase::hash);
  const std::size_t bytes = our_rest == ours.begin() ? 0 : (our_rest - 1)->end - ours.front().start;
  ours = {our_rest, ours.end()};
  theirs = {their_rest, theirs.end()};
  return bytes;
}

Phrases within_gap(Phrases phrases) {
  std::size_t count = 0;
  while (count < std::min(phrases.size(), gap_phrases_max) && phrases[count].start - phrases[0].start <= gap_bytes_max)
    ++count;
  return phrases.first(count);
}

// Drops a short difference, if both go on alike behind it.
bool skip_gap(Phrases& ours, Phrases& theirs) {
  const Phrases near = within_gap(theirs);
  for (const Phrase& phrase : within_gap(ours)) {
    const auto found = std::ranges::find(near, phrase.hash, &Phrase::hash);
    if (!phrase.telling() || found == near.end()) continue;
    ours = ours.subspan(static_cast<std::size_t>(&phrase - ours.data()));
    theirs = theirs.subspan(static_cast<std::size_t>(found - near.begin()));
    return true;
  }
  return false;
}

template <class T>
std::vector<T> first(const std::vector<T>& all, std::size_t count) {
  return {all.begin(), all.begin() + static_cast<std::ptrdiff_t>(std::min(count, all.size()))};
}

}  // namespace

std::string BreakerWatch::broken_at(const Outline& outline) const {
  std::size_t hit_bytes = 0;
  std::size_t mended_bytes = 0;
  std::size_t fork = 0;
  for (const Sample& sample : samples_) {
    if (sample.outline.scope != outline.scope) continue;
    Phrases ours = outline.phrases;
    Phrases theirs = sample.outline.phrases;
    const std::size_t prefix_bytes = skip_equal(ours, theirs);
    hit_bytes = std::max(hit_bytes, prefix_bytes);
    std::size_t shared_bytes = prefix_bytes;
    for (int gap = 0; gap < gaps_max && skip_gap(ours, theirs); ++gap) shared_bytes += skip_equal(ours, theirs);
    shared_bytes = std::min(shared_bytes, outline.template_end(prefix_bytes));
    if (shared_bytes <= mended_bytes) continue;
    mended_bytes = shared_bytes;
    fork = prefix_bytes;
  }
  // Early means that more is lost behind the difference than is reused before it.
  if (mended_bytes < hit_bytes + std::max(telling_bytes_min, hit_bytes)) return {};
  return to_string(outline.sections[outline.section_at(fork)].place);
}

void BreakerWatch::add(const Outline& whole) {
  Sample sample;
  sample.outline.scope = whole.scope;
  sample.outline.sections = first(whole.sections, sections_max);
  const std::size_t covered = whole.phrase_at(sample.outline.sections.back().end) + 1;
  sample.outline.phrases = first(whole.phrases, std::min(covered, phrases_max));
  sample.broken_at = broken_at(sample.outline);
  if (samples_.size() == samples_max) samples_.pop_front();
  const std::string& latest = samples_.emplace_back(std::move(sample)).broken_at;

  const auto count = [this](const std::string& place) {
    return std::ranges::count(samples_, place, &Sample::broken_at);
  };
  if (!place_.empty() && count(place_) < samples_to_keep) place_.clear();
  if (place_.empty() && count(latest) >= samples_to_raise) place_ = latest;
}

}  // namespace warmroute::analyze
