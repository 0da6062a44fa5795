#include "observe/top_prefixes.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace warmroute::observe {
namespace {

constexpr double fading_seconds = 60;
constexpr std::size_t ways = 4;
constexpr std::size_t replicas_max = 64;

double fading(Duration age) { return std::exp(-to_seconds(age) / fading_seconds); }

double traffic(const PrefixFigures& entry, Time now) {
  return entry.requests == 0 ? 0 : entry.weight * fading(now - entry.counted_at) * entry.prefix.end_bytes;
}

}  // namespace

double PrefixFigures::requests_per_second(Time now) const {
  return weight * fading(now - counted_at) / (fading_seconds * (1 - fading(std::max<Duration>(now - first_at, 1s))));
}

std::size_t TopPrefixes::first_place(const Block& prefix) const { return prefix.hash % (table_.size() / ways) * ways; }

// A newcomer takes a place only from a prefix that has faded to less than two of its own requests.
PrefixFigures* TopPrefixes::place_for(const Block& prefix, Time now) {
  const auto places = std::span(table_).subspan(first_place(prefix), ways);
  if (const auto known = std::ranges::find(places, prefix, &PrefixFigures::prefix); known != places.end())
    return &*known;
  const auto lightest = std::ranges::min_element(places, {}, [now](const auto& entry) { return traffic(entry, now); });
  if (traffic(*lightest, now) >= 2.0 * prefix.end_bytes) return nullptr;
  *lightest = {.prefix = prefix, .counted_at = now, .first_at = *began_at_};
  return &*lightest;
}

void TopPrefixes::add(const Use& use, Time now) {
  if (!began_at_) began_at_ = now;
  PrefixFigures* entry = place_for(use.prefix, now);
  if (entry == nullptr) return;
  entry->weight = (entry->weight * fading(now - std::exchange(entry->counted_at, now))) + 1;
  entry->tokens = use.tokens;
  ++entry->requests;
  if (use.cached_tokens) {
    entry->reported_tokens += use.tokens;
    entry->cached_tokens += std::min(use.tokens, *use.cached_tokens);
  }
  auto& replicas = entry->replicas;
  if (const auto known = std::ranges::find(replicas, use.replica, [](const auto& each) { return each.first; });
      known != replicas.end()) {
    ++known->second;
  } else if (replicas.size() < replicas_max) {
    replicas.emplace_back(use.replica, 1);
  }
}

std::vector<PrefixFigures> TopPrefixes::top(std::size_t count, Time now) const {
  std::vector<std::pair<double, std::size_t>> ranks;
  for (std::size_t index = 0; index < table_.size(); ++index) {
    if (table_[index].requests > 0) ranks.emplace_back(-traffic(table_[index], now), index);
  }
  std::ranges::sort(ranks);
  ranks.resize(std::min(count, ranks.size()));
  std::vector<PrefixFigures> heaviest;
  heaviest.reserve(ranks.size());
  for (const auto& rank : ranks) heaviest.push_back(table_[rank.second]);
  return heaviest;
}

}  // namespace warmroute::observe
