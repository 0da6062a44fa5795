#include "lab/sim/record.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace warmroute::sim {
namespace {

double share(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::optional<double> hit_rate(std::span<const Record> records, std::uint64_t warming_tokens) {
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  for (const Record& record : records) {
    if (!record.succeeded || !record.cached_tokens) continue;
    prompt_tokens += record.prompt_tokens;
    cached_tokens += *record.cached_tokens;
  }
  if (prompt_tokens == 0) return std::nullopt;
  return share(cached_tokens - std::min(cached_tokens, warming_tokens), prompt_tokens);
}

// By nearest rank.
Duration percentile(std::vector<Duration>& values, std::size_t percent) {
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(((values.size() * percent) - 1) / 100);
  std::ranges::nth_element(values, place);
  return *place;
}

void add_latency(std::span<const Record> records, Summary& summary) {
  std::vector<Duration> ttfts;
  for (const Record& record : records) {
    if (record.succeeded) ttfts.push_back(record.ttft());
  }
  summary.failures = records.size() - ttfts.size();
  if (ttfts.empty()) return;
  summary.ttft_mean = std::reduce(ttfts.begin(), ttfts.end()) / std::ssize(ttfts);
  summary.ttft_p50 = percentile(ttfts, 50);
  summary.ttft_p90 = percentile(ttfts, 90);
  summary.ttft_p99 = percentile(ttfts, 99);
}

void add_placement(std::span<const Record> records, Summary& summary) {
  std::vector<std::size_t>& counts = summary.requests_by_replica;
  std::vector<std::optional<std::uint32_t>> last_replica_by_session;
  std::size_t later_turns = 0;
  std::size_t moves = 0;
  for (const Record& record : records) {
    if (!record.succeeded || !record.replica) continue;
    if (*record.replica >= counts.size()) counts.resize(*record.replica + 1);
    if (record.session >= last_replica_by_session.size()) last_replica_by_session.resize(record.session + 1);
    ++counts[*record.replica];
    const auto last = std::exchange(last_replica_by_session[record.session], record.replica);
    if (last) ++later_turns;
    if (last && last != record.replica) ++moves;
  }
  if (counts.empty()) return;
  summary.busiest_share = share(std::ranges::max(counts), std::reduce(counts.begin(), counts.end()));
  summary.moved_share = share(moves, later_turns);
}

}  // namespace

Summary summarize(std::span<const Record> records) {
  Summary summary{.requests = records.size()};
  for (const Record& record : records) {
    summary.warming_requests += record.warming_requests;
    summary.warming_tokens += record.warming_tokens;
  }
  summary.hit_rate = hit_rate(records, summary.warming_tokens);
  summary.split_share = share(std::ranges::count_if(records, &Record::was_split), records.size());
  add_latency(records, summary);
  add_placement(records, summary);
  return summary;
}

}  // namespace warmroute::sim
