#include "prompt/form.hpp"

#include <strings.h>
#include <algorithm>
#include <cstring>
#include <string>

namespace warmroute::prompt {
namespace {

constexpr std::size_t first_line_bytes_max = 74;  // two dashes, a boundary of up to 70 bytes, and CRLF
constexpr std::size_t part_head_bytes_max = 1024;
constexpr int parts_max = 256;

bool names_model(std::string_view head) {
  for (auto at = head.find("name="); at != std::string_view::npos; at = head.find("name=", at + 1)) {
    if (at == 0 || (head[at - 1] != ' ' && head[at - 1] != ';')) continue;  // "filename="
    const auto rest = head.substr(at);
    const auto parameter = rest.substr(0, rest.find_first_of(";\r"));
    return parameter == "name=\"model\"" || parameter == "name=model";
  }
  return false;
}

bool take_words(std::string_view& text, std::string_view words) {
  if (text.size() < words.size() || strncasecmp(text.begin(), words.begin(), words.size()) != 0) return false;
  text.remove_prefix(words.size());
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return true;
}

// A parameter's value, and the semicolon after it. Nothing for one that parsers could end in different places.
std::optional<std::string_view> take_value(std::string_view& text) {
  const bool is_quoted = text.starts_with('"');
  if (is_quoted) text.remove_prefix(1);
  const std::string_view value = text.substr(0, text.find(is_quoted ? '"' : ';'));
  if (value.find_first_of("\";\r\n") != std::string_view::npos || value.ends_with('\\')) return std::nullopt;
  text.remove_prefix(value.size());
  if (is_quoted && !take_words(text, "\"")) return std::nullopt;
  return text.empty() || take_words(text, ";") ? std::optional(value) : std::nullopt;
}

// Empty unless the head has one name, and nothing that could change it or the value.
std::string_view plain_part_name(std::string_view head) {
  std::string_view name;
  while (!head.empty()) {
    std::string_view line = head.substr(0, head.find("\r\n"));
    head.remove_prefix(std::min(line.size() + 2, head.size()));
    if (line.find_first_of("\r\n") != std::string_view::npos) return {};
    if (take_words(line, "content-type:") || take_words(line, "content-length:")) continue;
    if (!name.empty() || !take_words(line, "content-disposition:") || !take_words(line, "form-data;")) return {};
    if (!take_words(line, "name=")) return {};
    name = take_value(line).value_or("");
    while (!line.empty()) {
      if (!(take_words(line, "filename=") || take_words(line, "filename*=")) || !take_value(line)) return {};
    }
    if (name.empty() || name.find_first_of("%\\= ") != std::string_view::npos) return {};
  }
  return name;
}

}  // namespace

std::optional<std::vector<FormField>> plain_form_fields(std::string_view content_type, std::string_view body) {
  if (!take_words(content_type, "multipart/form-data;")) return std::nullopt;
  take_words(content_type, "charset=utf-8;");
  if (!take_words(content_type, "boundary=")) return std::nullopt;
  const std::string dashed = "--" + std::string(take_value(content_type).value_or(""));
  if (dashed.size() == 2 || !content_type.empty() || !body.starts_with(dashed)) return std::nullopt;

  std::vector<FormField> fields;
  for (body.remove_prefix(dashed.size()); body.starts_with("\r\n") && fields.size() < parts_max;) {
    const auto* end = static_cast<const char*>(memmem(body.data(), body.size(), dashed.data(), dashed.size()));
    if (end == nullptr) return std::nullopt;
    const std::string_view part(body.begin() + 2, std::max(end, body.begin() + 2));
    const std::size_t head_end = part.substr(0, part_head_bytes_max).find("\r\n\r\n");
    if (head_end == std::string_view::npos || !part.substr(head_end + 4).ends_with("\r\n")) return std::nullopt;
    fields.push_back(
        {plain_part_name(part.substr(0, head_end)), part.substr(head_end + 4, part.size() - head_end - 6)});
    if (fields.back().name.empty()) return std::nullopt;
    body.remove_prefix(2 + part.size() + dashed.size());
  }
  return body == "--" || body == "--\r\n" ? std::optional(std::move(fields)) : std::nullopt;
}

std::string_view model_in_form(std::string_view body) {
  if (!body.starts_with("--")) return {};
  const auto line_end = body.substr(0, first_line_bytes_max).find("\r\n");
  if (line_end == std::string_view::npos) return {};
  const std::string delimiter = std::string("\r\n").append(body.substr(0, line_end));
  body.remove_prefix(line_end);

  std::string_view model;
  for (int count = 0; count < parts_max; ++count) {
    const auto* end = static_cast<const char*>(memmem(body.data(), body.size(), delimiter.data(), delimiter.size()));
    if (end == nullptr) return model;
    const std::string_view part(body.data(), end);
    const auto head_end = part.substr(0, part_head_bytes_max).find("\r\n\r\n");
    if (head_end != std::string_view::npos && names_model(part.substr(0, head_end))) {
      const std::string_view named = part.substr(head_end + 4);
      if (!model.empty() && model != named) return {};  // engines differ on which one counts
      model = named;
    }
    body.remove_prefix(part.size() + delimiter.size());
  }
  return {};
}

}  // namespace warmroute::prompt
