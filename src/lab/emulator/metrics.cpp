#include "lab/emulator/metrics.hpp"

#include <fmt/format.h>

namespace warmroute::emulator {
namespace {

std::string escape_label(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '\\' || byte == '"' || byte == '\n') escaped += '\\';
    escaped += byte == '\n' ? 'n' : byte;
  }
  return escaped;
}

std::string family(std::string_view name, std::string_view help, std::string_view labels, double value) {
  return fmt::format("# HELP {0} {1} (emulated).\n# TYPE {0} {2}\n{0}{3} {4}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge", labels, value);
}

// vLLM's has more buckets.
std::string first_token_histogram(const std::string& labels, const Counters& counters) {
  return fmt::format(
      "# HELP {0} Time to the first token (emulated).\n# TYPE {0} histogram\n"
      "{0}_bucket{{{1},le=\"+Inf\"}} {2}\n{0}_count{{{1}}} {2}\n{0}_sum{{{1}}} {3}\n",
      "vllm:time_to_first_token_seconds", labels, counters.first_tokens, counters.first_token_seconds);
}

}  // namespace

std::string vllm_metrics(const sim::Engine& engine, const Counters& counters, std::string_view model,
                         double started_unix_seconds) {
  const sim::EngineSettings& settings = engine.settings();
  const std::string labels = fmt::format(R"(engine="0",model_name="{}")", escape_label(model));
  std::string out;
  const auto add = [&](std::string_view name, std::string_view help, auto value, std::string_view more_labels = "") {
    out += family(name, help, fmt::format("{{{}{}}}", labels, more_labels), static_cast<double>(value));
  };
  add("vllm:num_requests_running", "Requests in the batch", engine.running());
  add("vllm:num_requests_waiting", "Requests in the queue", engine.waiting());
  add("vllm:kv_cache_usage_perc", "Share of the cache that running requests hold", engine.cache().held_share());
  add("vllm:prefix_cache_queries_total", "Tokens looked up in the cache", counters.queried_tokens);
  add("vllm:prefix_cache_hits_total", "Tokens found in the cache", counters.hit_tokens);
  add("vllm:prompt_tokens_total", "Prompt tokens of requests that have had a first token", counters.prompt_tokens);
  add("vllm:prompt_tokens_cached_total", "Those of them that were cached", counters.cached_tokens);
  add("vllm:generation_tokens_total", "Output tokens", counters.output_tokens);
  add("vllm:request_success_total", "Requests that ran to their end", counters.finished_requests,
      R"(,finished_reason="length")");
  add("vllm:num_preemptions_total", "Running requests that had to give up their memory", counters.preemptions);
  out += first_token_histogram(labels, counters);
  const std::uint64_t pages = settings.cache_tokens / settings.page_tokens;
  out += family("vllm:cache_config_info", "The size of the cache",
                fmt::format(R"({{block_size="{}",enable_prefix_caching="True",engine="0",kv_cache_size_tokens="{}",)"
                            R"(num_gpu_blocks="{}"}})",
                            settings.page_tokens, pages * settings.page_tokens, pages),
                1);
  if (counters.resets > 0) {
    out +=
        family("http_requests_total", "Requests by route, of which only one is counted",
               R"({handler="/reset_prefix_cache",method="POST",status="2xx"})", static_cast<double>(counters.resets));
  }
  return out + family("process_start_time_seconds", "When the replica started", "", started_unix_seconds);
}

}  // namespace warmroute::emulator
