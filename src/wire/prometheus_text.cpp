#include "wire/prometheus_text.hpp"

#include <algorithm>
#include <charconv>

namespace warmroute::wire {
namespace {

constexpr auto npos = std::string_view::npos;

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string_view take_until(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

struct Label {
  std::string_view name;
  std::string_view escaped_value;
};

std::optional<Label> take_label(std::string_view& text) {
  skip(text, ", \t");
  const std::string_view name = take_until(text, "= \t");
  skip(text, "= \t");
  if (!text.starts_with('"')) return std::nullopt;
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  if (end >= text.size()) return std::nullopt;
  const Label label{name, text.substr(1, end - 1)};
  text.remove_prefix(end + 1);
  return label;
}

std::optional<Sample> parse_line(std::string_view line) {
  skip(line, " \t");
  Sample sample;
  sample.name = take_until(line, "{ \t");
  if (sample.name.empty() || sample.name.starts_with('#')) return std::nullopt;
  skip(line, " \t");
  if (line.starts_with('{')) {
    const std::size_t end = line.rfind('}');  // a label's value may hold one too
    if (end == npos) return std::nullopt;
    sample.labels = line.substr(1, end - 1);
    line.remove_prefix(end + 1);
  }
  skip(line, " \t+");
  const std::string_view number = take_until(line, " \t\r");
  const char* const end = number.data() + number.size();
  const auto [after, error] = std::from_chars(number.data(), end, sample.value);
  if (error != std::errc{} || after != end) return std::nullopt;
  return sample;
}

}  // namespace

std::optional<std::string> Sample::label(std::string_view wanted) const {
  for (std::string_view rest = labels; const auto found = take_label(rest);) {
    if (found->name != wanted) continue;
    std::string text;
    bool escaped = false;
    for (const char c : found->escaped_value) {
      if (escaped || c != '\\') text += escaped && c == 'n' ? '\n' : c;
      escaped = !escaped && c == '\\';
    }
    return text;
  }
  return std::nullopt;
}

std::optional<Sample> Samples::next() {
  while (!rest_.empty()) {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    if (auto sample = parse_line(line)) return sample;
  }
  return std::nullopt;
}

}  // namespace warmroute::wire
