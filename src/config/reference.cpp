#include "config/reference.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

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

using SchemaJson = nlohmann::ordered_json;

SchemaJson schema_of(const Shape& shape);

SchemaJson block_schema(const Shape& block) {
  SchemaJson schema{{"type", "object"}, {"additionalProperties", false}};
  if (!block.shorthand.empty()) schema["type"] = {"object", "string"};
  for (const auto& option : block.children) {
    SchemaJson property{{"description", option.help}};
    property.update(schema_of(option));
    if (!option.default_text.empty()) {
      const bool is_text = option.kind == Shape::Kind::text;
      property["default"] = is_text ? SchemaJson(option.default_text) : SchemaJson::parse(option.default_text);
    }
    schema["properties"][option.key] = std::move(property);
    if (option.required) schema["required"].push_back(option.key);
  }
  return schema;
}

SchemaJson or_variable(const SchemaJson& schema) {
  const SchemaJson variable{{"$ref", "#/definitions/variable"}};
  return {{"anyOf", SchemaJson::array({schema, variable})}};
}

SchemaJson text_schema(const Shape& shape) {
  if (!shape.choices.empty()) return or_variable({{"enum", shape.choices}});
  if (!shape.pattern.empty()) return or_variable({{"type", "string"}, {"pattern", shape.pattern}});
  return {{"type", {"string", "number"}}};  // a name or a port may be all digits
}

SchemaJson number_schema(const Shape& shape) {
  SchemaJson schema{{"type", shape.kind == Shape::Kind::integer ? "integer" : "number"}};
  if (shape.range) schema.update({{"minimum", shape.range->min}, {"maximum", shape.range->max}});
  return schema;
}

SchemaJson schema_of(const Shape& shape) {
  switch (shape.kind) {
    case Shape::Kind::text: return text_schema(shape);
    case Shape::Kind::integer:
    case Shape::Kind::number: return or_variable(number_schema(shape));
    case Shape::Kind::boolean: return or_variable({{"type", "boolean"}});
    case Shape::Kind::list: return {{"type", "array"}, {"items", schema_of(shape.children.front())}};
    case Shape::Kind::block: return block_schema(shape);
    case Shape::Kind::request: break;
  }
  return {{"type", "object"}};
}

}  // namespace

std::string reference_page() {
  std::string page =
      "# Settings reference\n\n"
      "`warmroute describe settings` writes this page. [Settings](settings.md) says how they are given.\n\n"
      "| Key | Meaning | Value | Default | Flag | Variable |\n| --- | --- | --- | --- | --- | --- |\n";
  append_rows(declaration().shape, "", page);
  return page;
}

std::string json_schema() {
  SchemaJson schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "warmroute's settings"}};
  schema.update(schema_of(declaration().shape));
  schema["definitions"]["variable"] = {{"type", "string"}, {"pattern", R"(\$\{.+\})"}};
  return schema.dump(2) + "\n";
}

}  // namespace warmroute::config
