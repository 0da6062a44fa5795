#include "analyze/history.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

namespace warmroute::analyze {
namespace {

enum class Covers : std::uint8_t { phrase, set, prefix, run };

constexpr std::size_t phrases_per_run = 4;
constexpr std::size_t runs_max = 32;

struct Key {
  Hash hash = 0;
  std::uint32_t end = 0;
  Covers covers = Covers::phrase;
};

// A list of short rules has no telling phrase, but a few of its lines in a row are as telling as one.
void add_runs(const Prompt& prompt, std::vector<Key>& keys) {
  for (std::size_t first = 0; first < runs_max && first + phrases_per_run <= prompt.phrases.size(); ++first) {
    const auto run = std::span(prompt.phrases).subspan(first, phrases_per_run);
    if (std::ranges::any_of(run, &Phrase::telling) || run.back().end - run.front().start < Phrase::telling_bytes_min)
      continue;
    Hash hash = scramble(prompt.scope + 1);
    for (const Phrase& phrase : run) hash = chain(hash, phrase.hash);
    keys.push_back({hash, run.back().end, Covers::run});
  }
}

std::vector<Key> keys_of(const Prompt& prompt) {
  std::vector<Key> keys;
  keys.reserve(3 * prompt.phrases.size());
  Hash prefix = prompt.scope;
  Hash set = ~prompt.scope;
  for (const Phrase& phrase : prompt.phrases) {
    prefix = chain(prefix, phrase.hash);
    if (phrase.telling()) {
      set += phrase.hash;
      keys.push_back({scramble(set), phrase.end, Covers::set});
      keys.push_back({phrase.hash ^ prompt.scope, phrase.end, Covers::phrase});
    }
    const std::uint32_t since_bytes = phrase.end - (keys.empty() ? 0 : keys.back().end);
    if (phrase.telling() || since_bytes >= Phrase::telling_bytes_min || phrase.end == prompt.text.size()) {
      keys.push_back({prefix, phrase.end, Covers::prefix});
    }
  }
  add_runs(prompt, keys);
  return keys;
}

std::size_t memory_bytes(const Prompt& prompt) {
  return sizeof(Prompt) + prompt.text.capacity() + (prompt.sections.capacity() * sizeof(Section)) +
         (prompt.phrases.capacity() * sizeof(Phrase));
}

}  // namespace

History::History(std::size_t bytes_max)
    : slots_(std::bit_floor(bytes_max / 2 / sizeof(Slot))), kept_bytes_max_(bytes_max / 2) {}

std::uint32_t History::claim(Hash key) {
  const auto check = static_cast<std::uint32_t>(key >> 32U);
  const Slot old = std::exchange(slot(key), {check, number_});
  return old.check == check && old.number != number_ ? old.number : 0;
}

const Prompt* History::find(std::uint32_t number) const {
  const std::uint32_t age = number_ - number;
  return number != 0 && age <= kept_.size() ? &kept_[kept_.size() - age] : nullptr;
}

History::Matches History::match(const Prompt& prompt) {
  Matches matches;
  // The last prompts that had: our longest prefix; the most of our leading phrases, in any order; and the first and
  // the last of the phrases that we repeat behind that prefix.
  std::uint32_t same_prefix = 0;
  std::uint32_t same_set = 0;
  std::uint32_t first_echo = 0;
  std::uint32_t last_echo = 0;
  std::uint32_t same_run = 0;
  const std::vector<Key> keys = keys_of(prompt);
  for (const Key& key : keys) __builtin_prefetch(&slot(key.hash));  // nearly every slot is a cache miss
  for (const Key& key : keys) {
    const std::uint32_t number = claim(key.hash);
    if (number == 0) continue;
    if (key.covers == Covers::prefix) {
      same_prefix = number;
      matches.prefix_bytes = key.end;
      first_echo = last_echo = 0;
    } else if (key.covers == Covers::set) {
      same_set = number;
    } else if (key.covers == Covers::run) {
      same_run = number;
    } else {
      last_echo = number;
      if (first_echo == 0) first_echo = number;
    }
  }
  for (const std::uint32_t number : {same_prefix, same_set, last_echo, first_echo == 0 ? same_run : first_echo}) {
    const Prompt* const found = find(number);
    const bool usable = found != nullptr && found->scope == prompt.scope;
    if (usable && std::ranges::count(matches.similar, found) == 0) matches.similar.push_back(found);
  }
  return matches;
}

void History::keep(Prompt prompt) {
  ++number_;
  prompt.text.shrink_to_fit();
  prompt.phrases.shrink_to_fit();
  kept_bytes_ += memory_bytes(kept_.emplace_back(std::move(prompt)));
  while (kept_bytes_ > kept_bytes_max_) {
    kept_bytes_ -= memory_bytes(kept_.front());
    kept_.pop_front();
  }
}

}  // namespace warmroute::analyze
