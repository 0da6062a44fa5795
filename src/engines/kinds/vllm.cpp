#include <algorithm>
#include <sstream>

#include "engines/kind.hpp"
#include "engines/metrics.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::engines {
namespace vllm_parts {
namespace {

constexpr auto release_paths = std::to_array<std::string_view>({"/version"});
constexpr auto health_paths = std::to_array<std::string_view>({"/health"});

// Asleep or paused, it passes /health and parks what it is sent. A paused one also says that it sleeps.
constexpr std::array sleep_questions{SleepQuestion{"/is_paused", "paused or asleep", "/resume or /wake_up"},
                                     SleepQuestion{"/is_sleeping", "asleep", "/wake_up"}};
constexpr std::string_view sleep_metric = "vllm:engine_sleep_state";

// clang-format off
constexpr auto salted_paths = std::to_array<std::string_view>({
    "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/v1/embeddings", "/v1/rerank",
    "/v2/rerank", "/rerank", "/v1/score", "/score", "/classify", "/pooling", "/inference/v1/generate"});
constexpr auto posted_paths = std::to_array<std::string_view>({
    "/chat/completions/batch", "/chat/completions/derender", "/chat/completions/render", "/cohere/v2/chat",
    "/cohere/v2/chat/render", "/completions/derender", "/completions/render", "/generative_scoring",
    "/inference/v1/generate", "/messages/render", "/pooling", "/responses/render", "/systemone", "/v2/embed",
    "/v2/rerank"});
constexpr auto read_paths = std::to_array<std::string_view>({"/tokenizer_info", "/version"});
// clang-format on

constexpr auto template_members = std::to_array<std::string_view>({"documents", "reasoning_effort"});
// A sleep or a pause is counted when it ends, since no step can be taken before.
constexpr auto resetting_paths = std::to_array<std::string_view>({"/reset_prefix_cache", "/wake_up", "/resume"});

// Each data-parallel rank has a series, with its own tokens but the blocks of all ranks together.
void read_cache(const Metrics& metrics, EngineReport& report) {
  const Series infos = metrics.gauge({"vllm:cache_config_info"});
  if (infos.empty()) return;
  const wire::Sample& info = infos.front();
  const Number page_tokens = number_label(info, "block_size");
  const Number own_tokens = product(number_label(info, "kv_cache_size_tokens"), static_cast<double>(infos.size()));
  Number block_tokens = product(number_label(info, "num_gpu_blocks"), page_tokens);
  if (block_tokens) *block_tokens /= static_cast<double>(metrics.ranks());
  // In a hybrid model not every block holds tokens, so the blocks would say too much.
  report.cache_tokens = whole<std::uint64_t>(either(own_tokens, block_tokens), 1);
  report.page_tokens = whole<std::uint32_t>(page_tokens, 1);
  const auto caching = info.label("enable_prefix_caching");
  if (caching == "True" || caching == "False") report.prefix_caching = caching == "True";
}

// It counts queries at the same moment as hits, and prompt tokens later.
void read_hits(const Metrics& metrics, EngineReport& report) {
  report.prompt_tokens_total = whole<std::uint64_t>(sum(metrics.first_of(
      {"vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total", "vllm:prompt_tokens_total"})));
  report.cached_tokens_total =
      whole<std::uint64_t>(sum(metrics.first_of({"vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"})));
  report.requests_total = whole<std::uint64_t>(sum(metrics.first_of({"vllm:time_to_first_token_seconds_count"})));
}

// No series of the engine's own shows a reset, but its HTTP server counts the calls.
void read_resets(const Metrics& metrics, EngineReport& report) {
  Series calls = metrics.of_server("http_requests_total");
  std::erase_if(calls, [](const wire::Sample& sample) {
    return sample.label("status") != "2xx" ||
           std::ranges::count(resetting_paths, sample.label("handler").value_or("")) == 0;
  });
  report.resets_total = whole<std::uint64_t>(sum(calls));
}

void read_adapters(const Metrics& metrics, EngineReport& report) {
  const Series& infos = metrics.of_server("vllm:lora_requests_info");
  if (infos.empty()) return;
  // The value is the time of writing, and old series stay.
  const wire::Sample& info = *std::ranges::max_element(infos, {}, &wire::Sample::value);
  report.adapter_slots = whole<std::uint32_t>(number_label(info, "max_lora"), 1);
  std::istringstream names(info.label("running_lora_adapters").value_or(""));
  for (std::string name; report.running_adapters.size() < report.adapter_slots && std::getline(names, name, ',');) {
    report.running_adapters.push_back(name);
  }
}

EngineReport read_metrics(const Metrics& metrics) {
  EngineReport report{.running = whole<std::uint32_t>(sum(metrics.gauge({"vllm:num_requests_running"}))),
                      .waiting = whole<std::uint32_t>(sum(metrics.gauge({"vllm:num_requests_waiting"}))),
                      .kv_usage = mean_share(metrics.gauge({"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"}))};
  read_cache(metrics, report);
  read_hits(metrics, report);
  read_resets(metrics, report);
  read_adapters(metrics, report);
  report.has_kv_connector = !metrics.first_of({"vllm:nixl_xfer_time_seconds_count"}).empty();
  for (const wire::Sample& sample : metrics.first_of({sleep_metric})) {
    if (sample.label("sleep_state") == "awake") report.asleep = report.asleep.value_or(false) || sample.value == 0;
  }
  return report;
}

// The first applies the whole request, and needs --enable-scale-out and a parser for tools.
constexpr auto rendering_targets =
    std::to_array<std::string_view>({"/v1/chat/completions/render?template", "/tokenize?template"});
constexpr std::array native_routes{
    NativeRoute{"/inference/v1/generate", prompt::Api::token_generate, &wire::done_marker}};

}  // namespace
}  // namespace vllm_parts

extern constinit const Kind vllm{
    .name = "vllm",
    .title = "vLLM",
    .owner = "vllm",
    .release_paths = vllm_parts::release_paths,
    .health_paths = vllm_parts::health_paths,
    .sleep_questions = vllm_parts::sleep_questions,
    .sleep_metric = vllm_parts::sleep_metric,
    .starts_slowly = true,
    .read_metrics = vllm_parts::read_metrics,
    .metrics_advice = "start vLLM without --disable-log-stats",
    .template_question = {.targets = vllm_parts::rendering_targets},
    .isolation = {.salted_paths = vllm_parts::salted_paths,
                  .salts_first_since = {0, 11, 0},
                  .salts_all_since = {0, 27, 0}},
    .events = {.template_members = vllm_parts::template_members,
               .step_path = "/v1/completions",
               .step_body = R"({"prompt":[0],"max_tokens":1})"},
    .handover = HandoverStyle::transfer_params,
    .resumes_since = Release{0, 32, 0},
    .resolving_path = "/tokenize",
    .routes = {.posted = vllm_parts::posted_paths, .read = vllm_parts::read_paths},
    .native_routes = vllm_parts::native_routes,
};

}  // namespace warmroute::engines
