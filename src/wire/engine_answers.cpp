#include <simdjson.h>

#include <limits>

#include "wire/engine_report.hpp"

namespace warmroute::wire {
namespace {

std::optional<std::uint32_t> positive_at(simdjson::dom::element root, std::string_view pointer) {
  std::uint64_t value = 0;
  if (root.at_pointer(pointer).get(value) != simdjson::SUCCESS) return std::nullopt;
  if (value == 0 || value > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  return static_cast<std::uint32_t>(value);
}

}  // namespace

bool read_flag(std::string_view json, std::string_view key) {
  const simdjson::padded_string padded(json);
  simdjson::dom::parser parser;
  bool value = false;
  return parser.parse(padded)[key].get(value) == simdjson::SUCCESS && value;
}

EngineReport read_llama_props(std::string_view json) {
  const simdjson::padded_string padded(json);
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  EngineReport report;
  if (parser.parse(padded).get(root) != simdjson::SUCCESS) return report;
  report.slots = positive_at(root, "/total_slots");
  if (!report.slots) return report;
  report.page_tokens = 1;
  // Only a first guess: slots may share one buffer, and states saved in host memory are not reported.
  if (const auto slot_tokens = positive_at(root, "/default_generation_settings/n_ctx")) {
    report.cache_tokens = std::uint64_t{*report.slots} * *slot_tokens;
  }
  return report;
}

}  // namespace warmroute::wire
