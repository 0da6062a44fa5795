#include "engines/metrics.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace warmroute::engines {
namespace {

std::string rank_of(const wire::Sample& sample) {
  return sample.label("engine").value_or(sample.label("dp_rank").value_or(""));
}

}  // namespace

Metrics::Metrics(std::string_view text, std::optional<std::uint32_t> rank) : of_one_rank_(rank.has_value()) {
  for (wire::Samples samples(text); const auto sample = samples.next();) {
    if (!std::isfinite(sample->value) || sample->value < 0) continue;
    const std::string own = rank ? rank_of(*sample) : "";
    if (!own.empty()) ranks_.insert(own);
    if (!rank || own == std::to_string(*rank)) {
      by_name_[sample->name].push_back(*sample);
    } else if (own.empty()) {  // the whole server's amounts are not one rank's
      without_rank_[sample->name].push_back(*sample);
    }
  }
}

const Series& Metrics::first_of(Names names) const {
  for (const std::string_view name : names) {
    if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  }
  return none_;
}

// SGLang repeats a rank's gauges for its tensor and pipeline ranks, and splits them by priority beside their total, so
// the largest is the rank's own.
Series Metrics::gauge(Names names) const {
  std::map<std::string, wire::Sample> largest;
  for (const wire::Sample& sample : first_of(names)) {
    wire::Sample& kept = largest.try_emplace(rank_of(sample), sample).first->second;
    if (sample.value > kept.value) kept = sample;
  }
  Series ranks;
  for (const auto& [rank, sample] : largest) ranks.push_back(sample);
  return ranks;
}

const Series& Metrics::of_server(std::string_view name) const {
  const auto found = without_rank_.find(name);
  return found == without_rank_.end() ? first_of({name}) : found->second;
}

Number sum(const Series& series) {
  Number total;
  for (const wire::Sample& sample : series) total = total.value_or(0) + sample.value;
  return total;
}

Number first(const Series& series) { return series.empty() ? Number{} : series.front().value; }

Number mean_share(const Series& series) {
  const Number total = sum(series);
  return total ? std::min(*total / static_cast<double>(series.size()), 1.0) : total;
}

// Python writes an unset value as "None".
Number number_label(const wire::Sample& sample, std::string_view name) {
  const std::string text = sample.label(name).value_or("");
  double value = 0;
  const bool ok = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc{};
  return ok && value > 0 ? value : Number{};
}

}  // namespace warmroute::engines
