#include "engines/kind.hpp"

#include <algorithm>

#include "engines/metrics.hpp"
#include "wire/model_list.hpp"

namespace warmroute::engines {

#include "all_kinds.inc"

namespace {

// clang-format off
constexpr auto common_posted = std::to_array<std::string_view>({
    "/audio/speech", "/audio/transcriptions", "/audio/translations", "/chat/completions", "/classify", "/completions",
    "/conversations", "/conversations/*", "/conversations/*/items", "/detokenize", "/embeddings", "/images/edits",
    "/images/generations", "/invocations", "/messages", "/messages/count_tokens", "/ping", "/rerank", "/responses",
    "/responses/*/cancel", "/responses/compact", "/responses/input_tokens", "/score", "/tokenize", "/videos"});
// Lists of stored things are missing, since they would show other users' ids.
constexpr auto common_read = std::to_array<std::string_view>({
    "", "/conversations/*", "/conversations/*/items", "/conversations/*/items/*", "/health", "/models", "/models/*",
    "/models/*/*", "/ping", "/responses/*", "/responses/*/input_items", "/videos/*", "/videos/*/content"});
constexpr auto common_deleted = std::to_array<std::string_view>({
    "/conversations/*", "/conversations/*/items/*", "/responses/*", "/videos/*"});
// clang-format on

constexpr auto usual_health = std::to_array<std::string_view>({"/health"});
// It may be an SGLang, whose /health is slow and whose /ready needs no key.
constexpr auto locked_health = std::to_array<std::string_view>({"/ready", "/health"});

}  // namespace

constinit const Routes common_routes{.posted = common_posted, .read = common_read, .deleted = common_deleted};

constinit const Kind unknown{.health_paths = usual_health, .handover = HandoverStyle::transfer_params};
constinit const Kind locked{.health_paths = locked_health};

std::span<const Kind* const> kinds() { return all; }

const Kind& kind_owning(std::string_view owner) {
  const auto* found = std::ranges::find(all, owner, &Kind::owner);
  return owner.empty() || found == all.end() ? unknown : **found;
}

void add_implied_names(const Kind& kind, std::span<wire::ModelEntry> models) {
  const std::string_view tag = kind.implied_tag;
  for (wire::ModelEntry& model : models) {
    if (tag.empty() || model.id.size() <= tag.size() || !model.id.ends_with(tag)) continue;
    model.aliases.push_back(model.id.substr(0, model.id.size() - tag.size()));
  }
}

// Metrics may be open where the model list is locked, so their names decide whose they are.
Scrape read_metrics(std::string_view prometheus_text, std::optional<std::uint32_t> rank) {
  const Metrics metrics(prometheus_text, rank);
  Scrape scrape;
  for (const Kind* kind : all) {
    if (kind->read_metrics == nullptr) continue;
    if (auto report = kind->read_metrics(metrics); report != EngineReport{}) scrape = {kind, std::move(report)};
  }
  scrape.report.started_at = first(metrics.of_server("process_start_time_seconds"));
  return scrape;
}

}  // namespace warmroute::engines
