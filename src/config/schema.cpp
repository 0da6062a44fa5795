#include "config/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "config/spelling.hpp"

namespace warmroute::config {
namespace {

std::vector<std::string> keys_of(const Shape& block) {
  std::vector<std::string> keys;
  keys.reserve(block.children.size());
  for (const auto& option : block.children) keys.push_back(option.key);
  return keys;
}

// The outermost block that has `key`.
const Shape* home_of(const std::string& key, const Shape& shape) {
  if (shape.kind == Shape::Kind::block && std::ranges::count(shape.children, key, &Shape::key) > 0) return &shape;
  for (const auto& child : shape.children) {
    if (const auto* home = home_of(key, child)) return home;
  }
  return nullptr;
}

std::string hint_for_unknown(const std::string& key, const Shape& block, const Shape& root) {
  if (const auto* home = home_of(key, root)) {
    return fmt::format(" here; it belongs {}", home == &root ? "at the top level" : "in " + home->expected);
  }
  if (key.find(':') != std::string::npos) return "; put a space after the colon";
  const auto keys = keys_of(block);
  if (const auto meant = closest(key, keys)) return did_you_mean(meant);
  return fmt::format("; the keys here are {}", fmt::join(keys, ", "));
}

std::string hint_for_wrong(const Node& node, const Shape& shape) {
  if (node.kind == Node::Kind::null) return ", but has no value";
  if (shape.kind == Shape::Kind::list) return "; put each item on its own line, after \"- \"";
  if (shape.kind == Shape::Kind::block) {
    return fmt::format(", written as \"key: value\" lines; the keys are {}", fmt::join(keys_of(shape), ", "));
  }
  if (node.kind != Node::Kind::scalar) return node.kind == Node::Kind::list ? ", not a list" : ", not a block of keys";
  return did_you_mean(closest(node.text, shape.choices));
}

}  // namespace

void reject(const Node& node, const Shape& shape, const Reading& reading, const std::string& reason) {
  const bool has_key = node.place.origin.empty() && !node.key.empty();
  if (!reason.empty()) {
    reading.mistakes->add(node.place, has_key ? fmt::format("{}: {}", node.key, reason) : reason);
    return;
  }
  const auto subject = has_key ? node.key : "this";
  reading.mistakes->add(node.place,
                        fmt::format("{} must be {}{}", subject, shape.expected, hint_for_wrong(node, shape)));
}

bool expect(const Node& node, Node::Kind kind, const Shape& shape, const Reading& reading) {
  if (node.kind != kind) reject(node, shape, reading);
  return node.kind == kind;
}

void read_entries(const Node& node, const Shape& block, const Reading& reading,
                  const std::function<void(std::size_t, const Node&)>& read) {
  const auto keys = keys_of(block);
  const auto index_of = [&](const std::string& key) {
    return static_cast<std::size_t>(std::ranges::find(keys, key) - keys.begin());
  };
  if (node.kind == Node::Kind::scalar && !block.shorthand.empty()) {
    read(index_of(block.shorthand), node);
    return;
  }
  if (!expect(node, Node::Kind::map, block, reading)) return;

  std::set<std::string> meant;  // a misspelt key is not reported as missing too
  for (const auto& entry : node.children) {
    if (const auto index = index_of(entry.key); index < keys.size()) {
      read(index, entry);
      continue;
    }
    meant.insert(closest(entry.key, keys).value_or(""));
    reading.mistakes->add(entry.place,
                          "unknown key " + quote(entry.key) + hint_for_unknown(entry.key, block, *reading.root));
  }
  for (const auto& option : block.children) {
    if (option.required && node.find(option.key) == nullptr && !meant.contains(option.key)) {
      reading.mistakes->add(node.place, fmt::format("{} needs \"{}\"", block.expected, option.key));
    }
  }
}

void name_flag_and_variable(Shape& option, const std::string& name) {
  option.flag = "--" + name;
  std::ranges::replace(option.flag, '_', '-');
  option.variable = variable_prefix;
  for (const unsigned char c : name) option.variable += static_cast<char>(std::toupper(c));
  // The flag is repeated for each item, while the variable holds them all.
  if (option.kind != Shape::Kind::list) return;
  if (option.variable.ends_with("XY")) option.variable.replace(option.variable.size() - 1, 1, "IE");
  option.variable += 'S';
}

}  // namespace warmroute::config
