#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "config/load.hpp"
#include "config/mistakes.hpp"
#include "config/node.hpp"
#include "config/shape.hpp"

// The vocabulary of declaration.cpp: options, and blocks and lists of them. types.hpp has the plain values.

namespace warmroute::config {

struct Reading {
  const Shape* root;  // to say where a misplaced key belongs
  const Environment* environment;
  Mistakes* mistakes;
  std::uint32_t version = 1;  // of the file
};

// How a T is written and read. After a mistake, the destination keeps its value.
template <class T>
struct Type {
  Shape shape;
  std::function<void(const Node&, T&, const Reading&)> read;
  std::function<std::string(const T&)> show = [](const T&) { return std::string(); };
};

// Reports a node that is not of `kind`.
bool expect(const Node& node, Node::Kind kind, const Shape& shape, const Reading& reading);

// Reports a node that is not what `shape` expects, or is wrong for the reason given.
void reject(const Node& node, const Shape& shape, const Reading& reading, const std::string& reason = "");

// Calls `read` for each entry, with the index of its option, and reports unknown and missing keys.
void read_entries(const Node& node, const Shape& block, const Reading& reading,
                  const std::function<void(std::size_t, const Node&)>& read);

// "log_level" gives --log-level and WARMROUTE_LOG_LEVEL.
void name_flag_and_variable(Shape& option, const std::string& name);

template <class Owner>
struct Option {
  // `member` is a pointer to a member, or a function that returns one. Its initial value is the default.
  template <class Member, class T>
  Option(const std::string& key, Member member, Type<T> type, const std::string& help) : shape(std::move(type.shape)) {
    Owner defaults{};
    shape.key = key;
    shape.help = help;
    shape.default_text = type.show(std::invoke(member, defaults));
    read = [member, read_value = std::move(type.read)](const Node& node, Owner& owner, const Reading& reading) {
      read_value(node, std::invoke(member, owner), reading);
    };
  }

  Option required() && {
    shape.required = true;
    shape.default_text.clear();
    return std::move(*this);
  }

  // Adds a flag and a variable, named for the key unless `name` is given.
  Option with_flag(const std::string& name = "") && {
    name_flag_and_variable(shape, name.empty() ? shape.key : name);
    return std::move(*this);
  }

  Shape shape;
  std::function<void(const Node&, Owner&, const Reading&)> read;
};

template <class T>
Type<T> block(const std::string& noun, std::vector<Option<T>> options, const std::string& shorthand = "") {
  Shape shape{.kind = Shape::Kind::block, .expected = noun, .shorthand = shorthand};
  for (const auto& option : options) {
    shape.children.push_back(option.shape);
    if (option.shape.key == shorthand) shape.value_name = option.shape.value_name;
  }
  auto read = [shape, options = std::move(options)](const Node& node, T& value, const Reading& reading) {
    read_entries(node, shape, reading,
                 [&](std::size_t index, const Node& entry) { options[index].read(entry, value, reading); });
  };
  return {.shape = std::move(shape), .read = std::move(read)};
}

// Gives one element for each item, even a wrong one, so that later checks can find an element's place.
template <class T>
Type<std::vector<T>> list(Type<T> item) {
  Shape shape{
      .kind = Shape::Kind::list, .expected = "a list", .value_name = item.shape.value_name, .children = {item.shape}};
  auto read = [shape, read_item = std::move(item.read)](const Node& node, std::vector<T>& values,
                                                        const Reading& reading) {
    values.clear();
    if (!expect(node, Node::Kind::list, shape, reading)) return;
    for (const auto& child : node.children) read_item(child, values.emplace_back(), reading);
  };
  return {.shape = std::move(shape), .read = std::move(read)};
}

}  // namespace warmroute::config
