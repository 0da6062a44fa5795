#include "prompt/form.hpp"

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

}  // namespace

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
