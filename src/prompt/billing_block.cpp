#include "prompt/billing_block.hpp"

#include "prompt/format.hpp"

namespace warmroute::prompt {
namespace {

constexpr std::string_view line_break = "\\n";
constexpr std::string_view spaces = " \t\r\n";

std::optional<Splice> without_line(std::string_view string, std::string_view body) {
  if (!string.starts_with('"') || string.size() < 2) return std::nullopt;
  const std::string_view text = string.substr(1, string.size() - 2);
  const std::size_t line_bytes = billing_line_bytes(text);
  if (line_bytes == 0) return std::nullopt;
  return replacing(text.substr(0, line_bytes), body, "");
}

}  // namespace

std::size_t billing_line_bytes(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return 0;
  std::size_t end = 0;
  while (end < text.size() && !text.substr(end).starts_with(line_break)) end += text[end] == '\\' ? 2 : 1;
  while (end < text.size() && text.substr(end).starts_with(line_break)) end += line_break.size();
  return std::min(end, text.size());
}

std::optional<Splice> splice_to_remove_billing_block(std::string_view body) {
  JsonTree tree;
  std::array<std::string_view, 1> found;
  if (!tree.locate(body, keys("system"), found)) return std::nullopt;
  const std::string_view system = found[0];
  if (!system.starts_with('[')) return without_line(system, body);

  const std::string_view block = tree.first_item(system);
  if (block.empty() || !tree.locate(block, keys("text"), found)) return std::nullopt;
  auto splice = without_line(found[0], body);
  if (!splice || splice->replaced_bytes + 2 < found[0].size()) return splice;

  // Nothing else is in the block, so it goes whole, with its comma.
  splice = replacing(block, body, "");
  const std::size_t next = body.find_first_not_of(spaces, splice->offset + block.size());
  if (next != std::string_view::npos && body[next] == ',') splice->replaced_bytes = next + 1 - splice->offset;
  return splice;
}

}  // namespace warmroute::prompt
