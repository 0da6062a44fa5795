#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <map>
#include <set>
#include <sstream>
#include <vector>

#include "wire/engine_report.hpp"
#include "wire/prometheus_text.hpp"

namespace warmroute::wire {
namespace {

using Number = std::optional<double>;
using Series = std::vector<Sample>;

std::string rank_of(const Sample& sample) {
  return sample.label("engine").value_or(sample.label("dp_rank").value_or(""));
}

class Metrics {
 public:
  Metrics(std::string_view text, std::optional<std::uint32_t> rank) {
    for (Samples samples(text); const auto sample = samples.next();) {
      if (rank && !is_about(*sample, *rank)) continue;
      if (std::isfinite(sample->value) && sample->value >= 0) by_name_[sample->name].push_back(*sample);
    }
  }

  // The series of the first name that has any. An engine may export an old name beside its new one.
  [[nodiscard]] const Series& first_of(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
    }
    return none_;
  }

  // One, unless a rank was asked for.
  [[nodiscard]] std::size_t ranks() const { return std::max<std::size_t>(ranks_.size(), 1); }

 private:
  // A series without a rank is the whole server's, so its amounts are not one rank's.
  bool is_about(const Sample& sample, std::uint32_t rank) {
    const std::string own = rank_of(sample);
    if (own.empty()) return sample.name == "process_start_time_seconds" || sample.name == "vllm:lora_requests_info";
    ranks_.insert(own);
    return own == std::to_string(rank);
  }

  std::set<std::string> ranks_;
  std::map<std::string_view, Series> by_name_;
  Series none_;
};

Number sum(const Series& series) {
  Number total;
  for (const Sample& sample : series) total = total.value_or(0) + sample.value;
  return total;
}

Number first(const Series& series) { return series.empty() ? Number{} : series.front().value; }

Number mean(const Series& series) {
  const Number total = sum(series);
  return total ? *total / static_cast<double>(series.size()) : total;
}

// One sample for each data-parallel rank. SGLang repeats a rank's gauges for its tensor and pipeline ranks, and splits
// them by priority beside their total, so the largest is the rank's own.
Series by_rank(const Series& series) {
  std::map<std::string, Sample> largest;
  for (const Sample& sample : series) {
    Sample& kept = largest.try_emplace(rank_of(sample), sample).first->second;
    if (sample.value > kept.value) kept = sample;
  }
  Series ranks;
  for (const auto& [rank, sample] : largest) ranks.push_back(sample);
  return ranks;
}

// Python writes an unset value as "None".
Number number_label(const Sample& sample, std::string_view name) {
  const std::string text = sample.label(name).value_or("");
  double value = 0;
  const bool ok = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc{};
  return ok && value > 0 ? value : Number{};
}

Number either(Number preferred, Number fallback) { return preferred ? preferred : fallback; }
Number product(Number a, Number b) { return a && b ? *a * *b : Number{}; }

template <class Integer>
std::optional<Integer> whole(Number number, double least = 0) {
  if (!number || *number < least || *number >= static_cast<double>(std::numeric_limits<Integer>::max())) {
    return std::nullopt;
  }
  return static_cast<Integer>(*number);
}

// Each data-parallel rank has a series, with its own tokens but the blocks of all ranks together.
void read_vllm_cache(const Series& infos, std::size_t ranks, EngineReport& report) {
  const Sample& info = infos.front();
  const Number page_tokens = number_label(info, "block_size");
  const Number own_tokens =
      product(number_label(info, "kv_cache_size_tokens"), static_cast<double>(by_rank(infos).size()));
  Number block_tokens = product(number_label(info, "num_gpu_blocks"), page_tokens);
  if (block_tokens) *block_tokens /= static_cast<double>(ranks);
  // In a hybrid model not every block holds tokens, so the blocks would say too much.
  report.cache_tokens = whole<std::uint64_t>(either(own_tokens, block_tokens), 1);
  report.page_tokens = whole<std::uint32_t>(page_tokens, 1);
  const auto caching = info.label("enable_prefix_caching");
  if (caching == "True" || caching == "False") report.prefix_caching = caching == "True";
}

void read_sglang_cache(const Metrics& metrics, EngineReport& report) {
  Number page_tokens = first(metrics.first_of({"sglang:page_size"}));
  Number pages = sum(by_rank(metrics.first_of({"sglang:num_pages"})));
  if (!pages) {  // older releases have labels in place of these gauges
    for (const Sample& info : by_rank(metrics.first_of({"sglang:cache_config_info"}))) {
      page_tokens = number_label(info, "page_size");
      pages = pages.value_or(0) + number_label(info, "num_pages").value_or(0);
    }
  }
  const Number token_limit = sum(by_rank(metrics.first_of({"sglang:max_total_num_tokens"})));
  report.cache_tokens = whole<std::uint64_t>(either(product(pages, page_tokens), token_limit), 1);
  report.page_tokens = whole<std::uint32_t>(page_tokens, 1);
}

void read_cache(const Metrics& metrics, EngineReport& report) {
  if (const Series& info = metrics.first_of({"vllm:cache_config_info"}); !info.empty()) {
    read_vllm_cache(info, metrics.ranks(), report);
  } else {
    read_sglang_cache(metrics, report);
  }
}

void read_load(const Metrics& metrics, EngineReport& report) {
  const auto gauge = [&metrics](std::initializer_list<std::string_view> names) {
    return by_rank(metrics.first_of(names));
  };
  report.running = whole<std::uint32_t>(
      sum(gauge({"vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"})));
  report.waiting = whole<std::uint32_t>(
      sum(gauge({"vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"})));
  if (const Number usage = mean(gauge({"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage",
                                       "llamacpp:kv_cache_usage_ratio"}))) {
    report.kv_usage = std::min(*usage, 1.0);
  }
}

void read_hits(const Metrics& metrics, EngineReport& report) {
  const Number cached = sum(metrics.first_of({"vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total",
                                              "sglang:cached_tokens_total", "llamacpp:prompt_tokens_cached_total"}));
  // vLLM counts queries at the same moment as hits, and prompt tokens later.
  Number prompt = sum(metrics.first_of({"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total",
                                        "vllm:prompt_tokens_total", "sglang:prompt_tokens_total"}));
  // llama.cpp counts only the tokens that it computed.
  if (const Number computed = sum(metrics.first_of({"llamacpp:prompt_tokens_total"})); computed && cached) {
    prompt = *computed + *cached;
  }
  report.prompt_tokens_total = whole<std::uint64_t>(prompt);
  report.cached_tokens_total = whole<std::uint64_t>(cached);
}

void read_sleep(const Metrics& metrics, EngineReport& report) {
  for (const Sample& sample : metrics.first_of({"vllm:engine_sleep_state"})) {
    if (sample.label("sleep_state") == "awake") report.asleep = report.asleep.value_or(false) || sample.value == 0;
  }
}

void read_adapters(const Metrics& metrics, EngineReport& report) {
  const Series& infos = metrics.first_of({"vllm:lora_requests_info"});
  if (infos.empty()) return;
  // The value is the time of writing, and old series stay.
  const Sample& info = *std::ranges::max_element(infos, {}, &Sample::value);
  report.adapter_slots = whole<std::uint32_t>(number_label(info, "max_lora"), 1);
  std::istringstream names(info.label("running_lora_adapters").value_or(""));
  for (std::string name; report.running_adapters.size() < report.adapter_slots && std::getline(names, name, ',');) {
    report.running_adapters.push_back(name);
  }
}

}  // namespace

EngineReport read_engine_metrics(std::string_view prometheus_text, std::optional<std::uint32_t> rank) {
  const Metrics metrics(prometheus_text, rank);
  EngineReport report;
  read_cache(metrics, report);
  read_load(metrics, report);
  read_hits(metrics, report);
  read_adapters(metrics, report);
  read_sleep(metrics, report);
  report.started_at = first(metrics.first_of({"process_start_time_seconds"}));
  return report;
}

}  // namespace warmroute::wire
