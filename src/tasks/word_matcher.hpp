#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "base/hash.hpp"
#include "config/routers.hpp"

namespace warmroute::tasks {

// Finds a text's task only where its words leave little doubt. A word or two in common is mostly chance.
class WordMatcher {
 public:
  explicit WordMatcher(std::span<const config::Task> tasks);

  [[nodiscard]] std::optional<std::size_t> match(std::string_view text) const;

  // True of a text like "go on", which can only be understood from the turn before.
  static bool says_little(std::string_view text);

 private:
  struct Use {
    std::size_t task = 0;
    bool is_shared = false;  // by several tasks, and so tells nothing
    bool describes = false;  // is in the task's name or description
  };

  std::unordered_map<Hash, Use> terms_;
  std::unordered_map<Hash, Use> texts_;  // by all of a description's or an example's terms
};

}  // namespace warmroute::tasks
