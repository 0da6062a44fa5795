#include "config/reference.hpp"

#include <fmt/core.h>

#include "config/declaration.hpp"

namespace warmroute::config {
namespace {

std::string code(const std::string& text) { return text.empty() ? "" : fmt::format("`{}`", text); }

void append_rows(const Shape& shape, const std::string& path, std::string& table) {
  if (shape.kind == Shape::Kind::list) {
    append_rows(shape.children.front(), path + "[]", table);
    return;
  }
  for (const auto& option : shape.children) {
    const auto key = path.empty() ? option.key : fmt::format("{}.{}", path, option.key);
    table +=
        fmt::format("| `{}` | {} | {} | {} | {} | {} |\n", key, option.help, option.expected,
                    option.required ? "required" : code(option.default_text), code(option.flag), code(option.variable));
    append_rows(option, key, table);
  }
}

}  // namespace

std::string reference_table() {
  std::string table = "| Key | Meaning | Value | Default | Flag | Variable |\n| --- | --- | --- | --- | --- | --- |\n";
  append_rows(declaration().shape, "", table);
  return table;
}

}  // namespace warmroute::config
