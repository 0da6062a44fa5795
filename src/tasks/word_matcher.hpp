#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/hash.hpp"
#include "config/routers.hpp"

namespace warmroute::tasks {

// Finds a text's task by the words that they share: TF-IDF, with each task as one document.
class WordMatcher {
 public:
  explicit WordMatcher(std::span<const config::Task> tasks);

  [[nodiscard]] std::optional<std::size_t> match(std::string_view text) const;

 private:
  struct Use {
    std::size_t task = 0;
    double weight = 0;
  };

  std::size_t task_count_;
  std::unordered_map<Hash, std::vector<Use>> uses_;  // by term
};

}  // namespace warmroute::tasks
