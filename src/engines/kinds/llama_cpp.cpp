#include "base/json.hpp"
#include "engines/answers.hpp"
#include "engines/kind.hpp"
#include "engines/metrics.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::engines {
namespace llama_cpp_parts {
namespace {

constexpr auto health_paths = std::to_array<std::string_view>({"/health"});

// clang-format off
// Where it obeys cache_prompt. Its own /completions does too, but tells which slot held a similar prompt.
constexpr auto uncached_paths = std::to_array<std::string_view>({
    "/v1/chat/completions", "/chat/completions", "/v1/completions", "/v1/responses", "/responses"});
constexpr auto posted_paths = std::to_array<std::string_view>({
    "/apply-template", "/chat/completions/input_tokens", "/completion", "/embedding", "/infill", "/reranking"});
// clang-format on

EngineReport read_metrics(const Metrics& metrics) {
  EngineReport report{.running = whole<std::uint32_t>(sum(metrics.gauge({"llamacpp:requests_processing"}))),
                      .waiting = whole<std::uint32_t>(sum(metrics.gauge({"llamacpp:requests_deferred"}))),
                      .kv_usage = mean_share(metrics.gauge({"llamacpp:kv_cache_usage_ratio"}))};
  const Number cached = sum(metrics.first_of({"llamacpp:prompt_tokens_cached_total"}));
  const Number computed = sum(metrics.first_of({"llamacpp:prompt_tokens_total"}));
  if (!cached || !computed) return report;
  report.prompt_tokens_total = whole<std::uint64_t>(*computed + *cached);
  report.cached_tokens_total = whole<std::uint64_t>(cached);
  return report;
}

EngineReport read_props(std::string_view json) {
  const Json props = parse_json(json);
  EngineReport report{.slots = positive(json_at(props, "total_slots"))};
  if (!report.slots) return report;
  report.page_tokens = 1;
  // Only a first guess: slots may share one buffer, and states saved in host memory are not reported.
  if (const auto slot_tokens = positive(json_at(props, "default_generation_settings", "n_ctx"))) {
    report.cache_tokens = std::uint64_t{*report.slots} * *slot_tokens;
  }
  return report;
}

// Only in router mode has a model a status.
std::optional<std::vector<std::string>> read_loaded(std::string_view json) {
  const Json list = parse_json(json);
  std::optional<std::vector<std::string>> loaded;
  for (const Json& model : json_items(json_at(list, "data"))) {
    const auto id = json_as<std::string_view>(json_at(model, "id"));
    const auto status = json_as<std::string_view>(json_at(model, "status", "value"));
    if (!id || !status) continue;
    if (!loaded) loaded.emplace();
    if (status == "loaded" || status == "loading") loaded->emplace_back(*id);
  }
  return loaded;
}

// In router mode it would otherwise load the model.
constexpr auto rendering_targets = std::to_array<std::string_view>({"/apply-template?autoload=false"});
constexpr std::array native_routes{NativeRoute{"/completion", prompt::Api::llama_completion, &wire::stop_flag}};

}  // namespace
}  // namespace llama_cpp_parts

extern constinit const Kind llama_cpp{
    .name = "llama.cpp",
    .title = "llama.cpp",
    .owner = "llamacpp",
    .health_paths = llama_cpp_parts::health_paths,
    .read_metrics = llama_cpp_parts::read_metrics,
    .cache_question = {.path = "/props", .read = llama_cpp_parts::read_props},
    .loaded_models = {.path = "/v1/models", .read = llama_cpp_parts::read_loaded},
    .template_question = {.targets = llama_cpp_parts::rendering_targets},
    .isolation = {.uncached_paths = llama_cpp_parts::uncached_paths},
    .routes = {.posted = llama_cpp_parts::posted_paths},
    .native_routes = llama_cpp_parts::native_routes,
};

}  // namespace warmroute::engines
