#include "analyze/analyzer.hpp"

#include <algorithm>
#include <utility>

#include "analyze/prompt_reader.hpp"

namespace warmroute::analyze {
namespace {

constexpr std::size_t findings_max = 10'000;
constexpr std::size_t bad_lines_shown = 20;

// What is rarer or cheaper than this is not worth a change to an application.
constexpr std::uint64_t requests_min = 2;
constexpr double blocked_share_min = 0.002;
// Text that fewer requests have behind a passage may be a popular search result.
constexpr double system_template_share_min = 0.1;
constexpr double user_template_share_min = 0.4;

std::string place_of(const Section& section, Fault fault) {
  if (is_value(fault)) return to_string(section.place);
  if (section.source == Source::definition) return section.place.member;
  if (is_of_history(fault)) return to_string({.member = section.place.member, .index = section.place.index});
  return to_string(section.place);
}

std::size_t character_of(const Prompt& prompt, const Section& section, const Break& cause) {
  if (cause.start <= section.text_start) return 0;
  const auto starts_character = [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80; };
  return static_cast<std::size_t>(
      std::ranges::count_if(prompt.between(section.text_start, cause.start), starts_character));
}

bool precedes_tools(const Prompt& prompt, const Section& section) {
  const auto is_later_definition = [&section](const Section& each) {
    return each.source == Source::definition && each.start > section.start;
  };
  return prompt.tools && section.source == Source::system && std::ranges::any_of(prompt.sections, is_later_definition);
}

// The places of one finding differ only in an index, so the shorter has the lower.
bool stands_before(const std::string& place, std::size_t character, const Finding& finding) {
  return std::forward_as_tuple(place.size(), place, character) <
         std::forward_as_tuple(finding.place.size(), finding.place, finding.character);
}

}  // namespace

void Analyzer::add_bad_line(std::size_t line, const Error& error) {
  if (++totals_.bad_lines <= bad_lines_shown) totals_.first_bad_lines.push_back({line, error.message});
}

void Analyzer::add_line(std::size_t line, std::string_view text) {
  auto prompt = read_prompt(tree_, text, models_);
  tree_.trim();
  if (!prompt) return add_bad_line(line, prompt.error());

  const auto matches = history_.match(*prompt);
  std::size_t hit_bytes = matches.prefix_bytes;
  Comparison best;
  const Prompt* closest = nullptr;
  for (const Prompt* earlier : matches.similar) {
    Comparison comparison = compare(*prompt, *earlier);
    hit_bytes = std::max(hit_bytes, comparison.prefix_bytes);
    if (comparison.mended_bytes() <= best.mended_bytes()) continue;
    best = std::move(comparison);
    closest = earlier;
  }
  ++totals_.requests;
  if (prompt->tools) totals_.tool_places.insert(*prompt->tools);
  totals_.prompt_bytes += prompt->text.size();
  totals_.hit_bytes += hit_bytes;
  if (closest != nullptr && best.mended_bytes() >= hit_bytes + blocked_bytes_min) {
    charge(line, *prompt, *closest, best, hit_bytes);
  }
  history_.keep(std::move(*prompt));
}

void Analyzer::charge(std::size_t line, const Prompt& prompt, const Prompt& earlier, const Comparison& comparison,
                      std::size_t hit_bytes) {
  std::vector<Key> charged;
  for (const Comparison::Step& step : comparison.steps) {
    const Break& cause = step.cause;
    const Section& section = prompt.sections[prompt.section_at(cause.start)];
    // A change to the history moves from message to message, but it is one fault.
    std::string place = place_of(section, cause.fault);
    Key key{is_of_history(cause.fault) ? std::string(section.place.member) : place, cause.fault, cause.template_hash};
    while (is_value(cause.fault) && std::ranges::count(charged, key) > 0) ++std::get<std::size_t>(key);
    if (findings_.size() == findings_max && !findings_.contains(key)) return;

    Finding& finding = findings_[key];
    const std::size_t character = character_of(prompt, section, cause);
    if (finding.requests == 0 || stands_before(place, character, finding)) {
      finding.fault = cause.fault;
      finding.place = std::move(place);
      finding.character = character;
      finding.line = line;
      if (cause.template_hash != 0)
        finding.requests_share_min =
            section.source == Source::system ? system_template_share_min : user_template_share_min;
      finding.precedes_tools = precedes_tools(prompt, section);
      if (is_value(cause.fault)) {
        finding.values = {std::string(prompt.between(cause.start, cause.end)),
                          std::string(earlier.between(cause.earlier_start, cause.earlier_end))};
      }
    }
    if (std::ranges::count(charged, key) == 0) {
      ++finding.requests;
      finding.offsets_sum += cause.start;
      finding.blocked_bytes += comparison.mended_bytes() - hit_bytes;
      charged.push_back(std::move(key));
    }
    const std::size_t gained_bytes = std::max(step.shared_bytes, hit_bytes) - hit_bytes;
    finding.gained_bytes += gained_bytes;
    hit_bytes += gained_bytes;
  }
}

Report Analyzer::report() const {
  Report report = totals_;
  const double blocked_min = blocked_share_min * static_cast<double>(report.prompt_bytes);
  for (const auto& [key, finding] : findings_) {
    const bool matters = finding.requests >= requests_min && static_cast<double>(finding.blocked_bytes) >= blocked_min;
    const bool is_chance =
        static_cast<double>(finding.requests) < finding.requests_share_min * static_cast<double>(report.requests);
    if (matters && !is_chance) report.findings.push_back(finding);
  }
  std::ranges::sort(report.findings, {},
                    [](const Finding& each) { return std::pair(each.offsets_sum / each.requests, each.fault); });
  return report;
}

}  // namespace warmroute::analyze
