#include "analyze/report.hpp"

#include <fmt/core.h>

#include <array>

#include "base/fingerprint.hpp"
#include "base/json.hpp"

namespace warmroute::analyze {
namespace {

struct Words {
  const char* code;
  const char* title;
  const char* fix;
};

// In the order of Fault.
constexpr std::array<Words, 11> fault_words{{
    {"timestamp", "A timestamp", "Move it to the last message, or round it to the day."},
    {"uuid", "A UUID", "Move it to the last message, or out of the prompt."},
    {"user_name", "A user name", "Move it behind the text that all users share."},
    {"value", "A value in a template", "Move it behind the text that stays the same."},
    {"reordered_tools", "Reordered tools", "Sort the tools by name."},
    {"reordered_documents", "Reordered documents", "Sort the documents by a fixed key, such as their id."},
    {"reordered_keys", "Reordered JSON keys", "Serialise with sorted keys."},
    {"trimmed_history", "Trimmed history", "Drop old messages seldom and many at a time, not some at every turn."},
    {"rewritten_history", "A rewritten message",
     "Send each message again exactly as it was, or change many at a time and seldom."},
    {"summarised_history", "Summarised history",
     "Summarise seldom and much at a time, and keep the summary as it is in between."},
    {"passage", "A passage that varies", "Move it behind the text that stays the same, as into the last message."},
}};

const Words& words(Fault fault) { return fault_words.at(static_cast<std::size_t>(fault)); }

const char* fix_for(const Finding& finding) {
  const bool may_stay_in_message = finding.fault == Fault::user_name || finding.fault == Fault::value;
  if (!finding.precedes_tools || !may_stay_in_message) return words(finding.fault).fix;
  return "Move it to a user message. At the end of the system text it would still come before the tools.";
}

// In the order of TemplateOrder::Tools.
constexpr std::array tool_place_codes{"assumed-after-system", "first", "after-system", "last", "omitted"};

std::string note_on_tools(TemplateOrder::Tools place) {
  if (place != TemplateOrder::Tools::unknown) return fmt::format("The chat template prints {}.\n", to_string(place));
  return "This assumes that the chat template prints tools after the system text, as most do.\n"
         "Ask your engine with --engine URL, or say where they stand with --tools.\n";
}

std::uint64_t tokens(std::uint64_t bytes) { return bytes / nominal_bytes_per_token; }

double share(std::uint64_t bytes, const Report& report) {
  return report.prompt_bytes == 0 ? 0 : static_cast<double>(bytes) / static_cast<double>(report.prompt_bytes);
}

std::string ascii(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string describe(const Finding& finding) {
  std::string text = fmt::format("{} at {}", words(finding.fault).title, finding.place);
  if (is_value(finding.fault) || finding.character > 0) text += fmt::format(", character {}", finding.character);
  text += fmt::format("\n   Example:  line {}", finding.line);
  if (!finding.values.empty()) {
    text += fmt::format(" has {} where an earlier one has {}", ascii(finding.values[0]), ascii(finding.values[1]));
  }
  return text;
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = fmt::format("{} requests, about {} prompt tokens. One large cache would hit {:.1f}% of them.\n",
                                 report.requests, tokens(report.prompt_bytes), 100 * share(report.hit_bytes, report));
  for (const TemplateOrder::Tools place : report.tool_places) text += note_on_tools(place);
  if (report.findings.empty()) text += "Found nothing that breaks prefixes.\n";
  std::uint64_t hit_bytes = report.hit_bytes;
  for (std::size_t number = 1; const Finding& finding : report.findings) {
    hit_bytes += finding.gained_bytes;
    text += fmt::format(
        "\n{}. {}\n   Cost:     about {} tokens ({:.1f}%), in {} requests\n   Fix:      {}\n"
        "   Hit rate: {:.1f}% once this{} fixed\n",
        number, describe(finding), tokens(finding.blocked_bytes), 100 * share(finding.blocked_bytes, report),
        finding.requests, fix_for(finding), 100 * share(hit_bytes, report), number == 1 ? " is" : " and all above are");
    ++number;
  }
  if (report.bad_lines > 0) text += fmt::format("\nLines skipped: {}\n", report.bad_lines);
  for (const BadLine& bad : report.first_bad_lines) text += fmt::format("   line {}: {}\n", bad.line, bad.problem);
  if (const auto more = report.bad_lines - report.first_bad_lines.size(); more > 0) {
    text += fmt::format("   and {} more\n", more);
  }
  return text;
}

std::string to_json(const Report& report) {
  auto findings = Json::array();
  std::uint64_t hit_bytes = report.hit_bytes;
  for (const Finding& finding : report.findings) {
    hit_bytes += finding.gained_bytes;
    findings.push_back({{"kind", words(finding.fault).code},
                        {"place", finding.place},
                        {"character", finding.character},
                        {"line", finding.line},
                        {"values", finding.values},
                        {"requests", finding.requests},
                        {"lost_tokens", tokens(finding.blocked_bytes)},
                        {"hit_rate_once_fixed", share(hit_bytes, report)},
                        {"fix", fix_for(finding)}});
  }
  auto bad_lines = Json::array();
  for (const BadLine& bad : report.first_bad_lines) bad_lines.push_back({{"line", bad.line}, {"problem", bad.problem}});
  auto tools = Json::array();
  for (const auto place : report.tool_places) tools.push_back(tool_place_codes.at(static_cast<std::size_t>(place)));
  const Json json{{"version", 1},
                  {"requests", report.requests},
                  {"prompt_tokens", tokens(report.prompt_bytes)},
                  {"hit_rate", share(report.hit_bytes, report)},
                  {"hit_rate_once_fixed", share(hit_bytes, report)},
                  {"tools", tools},
                  {"findings", findings},
                  {"bad_lines", report.bad_lines},
                  {"first_bad_lines", bad_lines}};
  return ascii(json, 2) + '\n';
}

}  // namespace warmroute::analyze
