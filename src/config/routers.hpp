#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::config {

// A request's model is this and a router's name.
inline constexpr std::string_view router_prefix = "router:";

enum class Preference : std::uint8_t { first, cheapest, fastest };

// The public names, in the order of Preference.
inline constexpr std::array<std::string_view, 3> preference_names{"first", "cheapest", "fastest"};

struct Task {
  std::string name;
  std::string description;
  std::vector<std::string> examples;
  std::vector<std::string> models;
  Preference prefer = Preference::first;

  bool operator==(const Task&) const = default;
};

struct RouterSettings {
  std::string name;
  std::vector<Task> tasks;
  std::vector<std::string> fallback_models;
  std::string embeddings_model;  // empty to match by words alone

  bool operator==(const RouterSettings&) const = default;
};

// For a million tokens.
struct Price {
  std::string model;
  double input = 0;
  double cached_input = -1;  // negative unless given
  double output = 0;

  bool operator==(const Price&) const = default;
};

}  // namespace warmroute::config
