#include "emulator/metrics.hpp"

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

}  // namespace

std::string vllm_metrics(const sim::Engine& engine, std::string_view model, double started_unix_seconds) {
  const sim::EngineSettings& settings = engine.settings();
  const sim::EngineTotals& totals = engine.totals();
  const std::string labels = fmt::format(R"({{engine="0",model_name="{}"}})", escape_label(model));
  std::string out;
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    out += family(name, help, labels, static_cast<double>(value));
  };
  add("vllm:num_requests_running", "Requests in the batch", engine.running());
  add("vllm:num_requests_waiting", "Requests in the queue", engine.waiting());
  add("vllm:kv_cache_usage_perc", "Share of the cache that running requests hold",
      static_cast<double>(engine.cache().held_tokens()) / static_cast<double>(settings.cache_tokens));
  add("vllm:prefix_cache_queries_total", "Tokens looked up in the cache", totals.prompt_tokens);
  add("vllm:prefix_cache_hits_total", "Tokens found in the cache", totals.cached_tokens);
  add("vllm:prompt_tokens_total", "Prompt tokens of requests that have started", totals.prompt_tokens);
  add("vllm:generation_tokens_total", "Output tokens of requests that have ended", totals.output_tokens);
  add("vllm:request_success_total", "Requests that ran to their end", totals.finished_jobs);
  add("vllm:num_preemptions_total", "Always 0, since a request reserves its memory", 0);
  out += family("vllm:cache_config_info", "The size of the cache",
                fmt::format(R"({{block_size="{}",enable_prefix_caching="True",engine="0",num_gpu_blocks="{}"}})",
                            settings.page_tokens, settings.cache_tokens / settings.page_tokens),
                1);
  return out + family("process_start_time_seconds", "When the replica started", "", started_unix_seconds);
}

}  // namespace warmroute::emulator
