#include "app/terminal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace warmroute::app {
namespace {

const Json& value_at(const Json& json, const std::string& pointer) {
  static const Json absent;
  const Json::json_pointer place(pointer);
  return json.contains(place) ? json.at(place) : absent;
}

// Escapes all that Unicode does not call printable: C0 and C1 controls, and marks that turn text around.
std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  std::string bare;
  for (std::size_t index = 1; index + 1 < quoted.size(); ++index) {
    if (quoted[index] == '\\' && (quoted[index + 1] == '"' || quoted[index + 1] == '\\')) ++index;
    bare += quoted[index];
  }
  return bare;
}

}  // namespace

std::optional<double> number_at(const Json& json, const std::string& pointer) {
  const Json& value = value_at(json, pointer);
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

std::string text_at(const Json& json, const std::string& pointer, std::string_view otherwise) {
  const auto* text = value_at(json, pointer).get_ptr<const std::string*>();
  return text == nullptr || text->empty() ? std::string(otherwise) : printable(*text);
}

std::string count_at(const Json& json, const std::string& pointer) {
  const auto count = number_at(json, pointer);
  return count ? fmt::format("{:.0f}", *count) : "-";
}

std::string percent_at(const Json& json, const std::string& pointer) {
  const auto share = number_at(json, pointer);
  return share ? fmt::format("{:.1f}%", *share * 100) : "-";
}

std::string seconds_at(const Json& json, const std::string& pointer) {
  const auto seconds = number_at(json, pointer);
  if (!seconds) return "-";
  return *seconds < 1 ? fmt::format("{:.0f} ms", *seconds * 1000) : fmt::format("{:.1f} s", *seconds);
}

std::string misses_text(const Json& json) {
  std::vector<std::string> parts;
  const std::string pointer = "/measured/missed_tokens";
  for (const auto& [cause, tokens] : value_at(json, pointer).items()) {
    parts.push_back(fmt::format("{} {}", count_at(tokens, ""), printable(cause)));
  }
  return parts.empty() ? "-" : fmt::format("{}", fmt::join(parts, ", "));
}

void print_rows(const Rows& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const auto& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) fmt::print("{:{}}  ", row[column], widths[column]);
    fmt::print("{}\n", row.back());
  }
}

void print_json(const Json& json) { fmt::print("{}\n", json.dump(2, ' ', /*ensure_ascii=*/true)); }

}  // namespace warmroute::app
