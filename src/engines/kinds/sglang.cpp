#include "base/json.hpp"
#include "engines/answers.hpp"
#include "engines/kind.hpp"
#include "engines/metrics.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::engines {
namespace sglang_parts {
namespace {

constexpr auto release_paths = std::to_array<std::string_view>({"/server_info", "/get_server_info"});

// Its /health generates a token, which takes seconds while it is busy. Releases without /ready are asked what the
// HTTP server can answer alone.
constexpr auto health_paths = std::to_array<std::string_view>({"/ready", "/model_info", "/get_model_info", "/health"});

// clang-format off
constexpr auto salted_paths = std::to_array<std::string_view>({
    "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/generate"});
constexpr auto posted_paths = std::to_array<std::string_view>({
    "/actions/generations", "/decisions", "/encode", "/generate", "/meshes", "/parse_function_call",
    "/separate_reasoning", "/vertex_generate"});
constexpr auto put_paths = std::to_array<std::string_view>({"/classify", "/encode", "/generate", "/rerank"});
constexpr auto read_paths = std::to_array<std::string_view>({
    "/actions/metadata", "/get_model_info", "/health_generate", "/images/*/content", "/meshes/*", "/meshes/*/content",
    "/model_info", "/ready", "/readyz"});
constexpr auto deleted_paths = std::to_array<std::string_view>({"/meshes/*"});
// clang-format on

constexpr auto tokenize_only_members = std::to_array<std::string_view>({"add_generation_prompt", "add_special_tokens"});

void read_cache(const Metrics& metrics, EngineReport& report) {
  Number page_tokens = first(metrics.first_of({"sglang:page_size"}));
  Number pages = sum(metrics.gauge({"sglang:num_pages"}));
  if (!pages) {  // older releases have labels in place of these gauges
    for (const wire::Sample& info : metrics.gauge({"sglang:cache_config_info"})) {
      page_tokens = number_label(info, "page_size");
      pages = pages.value_or(0) + number_label(info, "num_pages").value_or(0);
    }
  }
  const Number token_limit = sum(metrics.gauge({"sglang:max_total_num_tokens"}));
  report.cache_tokens = whole<std::uint64_t>(either(product(pages, page_tokens), token_limit), 1);
  report.page_tokens = whole<std::uint32_t>(page_tokens, 1);
}

EngineReport read_metrics(const Metrics& metrics) {
  EngineReport report{.running = whole<std::uint32_t>(sum(metrics.gauge({"sglang:num_running_reqs"}))),
                      .waiting = whole<std::uint32_t>(sum(metrics.gauge({"sglang:num_queue_reqs"}))),
                      .kv_usage = mean_share(metrics.gauge({"sglang:token_usage"}))};
  read_cache(metrics, report);
  // A counter appears when it first moves, and is never one rank's.
  const Number unmoved = report.cache_tokens && !metrics.is_of_one_rank() ? 0 : Number{};
  const auto counter = [&](std::string_view name) {
    return whole<std::uint64_t>(either(sum(metrics.first_of({name})), unmoved));
  };
  report.prompt_tokens_total = counter("sglang:prompt_tokens_total");
  report.cached_tokens_total = counter("sglang:cached_tokens_total");
  report.requests_total = counter("sglang:num_requests_total");
  return report;
}

// The size is one rank's, so it is taken only where there is one.
EngineReport read_settings(std::string_view json) {
  const Json info = parse_json(json);
  EngineReport report{.page_tokens = positive(json_at(info, "page_size"))};
  if (positive(json_at(info, "dp_size")).value_or(1) == 1)
    report.cache_tokens = positive(json_at(info, "max_total_num_tokens"));
  if (read_flag(json, "disable_radix_cache")) report.prefix_caching = false;
  const auto mode = json_as<std::string_view>(json_at(info, "disaggregation_mode"));
  if (mode) report.role = role_named(*mode);
  report.bootstrap_port = json_as<std::uint16_t>(json_at(info, "disaggregation_bootstrap_port"));
  // A decode replica has no prefix cache unless it is asked to, and needs none.
  if (report.role == Role::decode) report.prefix_caching.reset();
  return report;
}

constexpr auto rendering_targets = std::to_array<std::string_view>({"/tokenize?template"});
constexpr std::array native_routes{NativeRoute{"/generate", prompt::Api::generate, &wire::done_marker}};

}  // namespace
}  // namespace sglang_parts

extern constinit const Kind sglang{
    .name = "sglang",
    .title = "SGLang",
    .owner = "sglang",
    .release_paths = sglang_parts::release_paths,
    .health_paths = sglang_parts::health_paths,
    .trial_path = "/health",
    .starts_slowly = true,
    .read_metrics = sglang_parts::read_metrics,
    .metrics_advice = "start SGLang with --enable-metrics",
    .read_settings = sglang_parts::read_settings,
    .template_question = {.targets = sglang_parts::rendering_targets},
    .isolation = {.salted_paths = sglang_parts::salted_paths,
                  .salts_first_since = {0, 5, 6},
                  .salts_all_since = {1, 0, 0}},
    .events = {.tokenize_only_members = sglang_parts::tokenize_only_members},
    .handover = HandoverStyle::rooms,
    .routes = {.posted = sglang_parts::posted_paths,
               .put = sglang_parts::put_paths,
               .read = sglang_parts::read_paths,
               .deleted = sglang_parts::deleted_paths},
    .native_routes = sglang_parts::native_routes,
};

}  // namespace warmroute::engines
