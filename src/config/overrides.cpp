#include "config/overrides.hpp"

#include <algorithm>
#include <optional>
#include <sstream>

namespace warmroute::config {
namespace {

constexpr const char* default_pool = "default";

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream >> std::ws, item, ',');) {
    item.erase(item.find_last_not_of(" \t\r\n") + 1);
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

Node to_node(const Shape& option, const std::string& origin, const std::vector<std::string>& values) {
  const Place place{.origin = origin};
  if (option.kind != Shape::Kind::list) {
    return {.kind = Node::Kind::scalar, .place = place, .key = option.key, .text = values.back()};
  }
  Node list{.kind = Node::Kind::list, .place = place, .key = option.key};
  for (const auto& value : values) {
    for (auto& item : split_at_commas(value)) {
      list.children.push_back({.kind = Node::Kind::scalar,
                               .place = {.origin = origin + " #" + std::to_string(list.children.size() + 1)},
                               .text = std::move(item)});
    }
  }
  return list;
}

std::optional<Node> override_for(const Shape& option, const Sources& sources) {
  if (option.flag.empty()) return std::nullopt;
  const auto flag = sources.flags.find(option.flag);
  if (flag != sources.flags.end() && !flag->second.empty()) return to_node(option, option.flag, flag->second);
  const auto variable = sources.environment.find(option.variable);
  if (variable == sources.environment.end() || variable->second.empty()) return std::nullopt;
  return to_node(option, option.variable, {variable->second});
}

Node& entry_or_new(Node& map, const std::string& key, Node::Kind kind) {
  if (auto* entry = map.find(key)) return *entry;
  return map.children.emplace_back(Node{.kind = kind, .place = map.place, .key = key});
}

bool is_default_pool(const Node& pool) {
  const auto* name = pool.find("name");
  return name != nullptr && name->text == default_pool;
}

// These say where one pool's engines are, while a pool's other flags apply to every pool.
bool forms_default_pool(const Shape& option) {
  return option.flag == "--backend" || option.flag == "--dns" || option.flag == "--kubernetes-service" ||
         (option.key == "kubernetes" && std::ranges::any_of(option.children, forms_default_pool));
}

void add_default_pool(Node& root, const Place& place) {
  auto& pools = entry_or_new(root, "pools", Node::Kind::list);
  if (pools.kind != Node::Kind::list || std::ranges::any_of(pools.children, is_default_pool)) return;
  const Node name{.kind = Node::Kind::scalar, .place = place, .key = "name", .text = default_pool};
  pools.children.push_back({.kind = Node::Kind::map, .place = place, .children = {name}});
}

void override_below(Node& node, const Shape& shape, const Sources& sources) {
  if (shape.kind == Shape::Kind::list && node.kind == Node::Kind::list) {
    for (auto& item : node.children) override_below(item, shape.children.front(), sources);
  }
  if (shape.kind != Shape::Kind::block || node.kind != Node::Kind::map) return;
  const bool is_other_pool = std::ranges::count(shape.children, "backends", &Shape::key) > 0 && !is_default_pool(node);
  for (const auto& option : shape.children) {
    if (is_other_pool && forms_default_pool(option)) continue;
    if (auto given = override_for(option, sources)) {
      node.children.push_back(std::move(*given));
    } else if (auto* entry = node.find(option.key)) {
      override_below(*entry, option, sources);
    } else if (option.kind == Shape::Kind::block) {
      Node block{.kind = Node::Kind::map, .place = node.place, .key = option.key};
      override_below(block, option, sources);
      if (!block.children.empty()) node.children.push_back(std::move(block));
    }
  }
}

}  // namespace

void apply_overrides(const Sources& sources, const Shape& shape, Node& root) {
  for (const auto* option : flagged_options(shape)) {
    if (!forms_default_pool(*option) || root.kind != Node::Kind::map) continue;
    if (const auto given = override_for(*option, sources)) add_default_pool(root, given->place);
  }
  override_below(root, shape, sources);
}

}  // namespace warmroute::config
