#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/routers.hpp"

namespace warmroute::tasks {

using Embedding = std::vector<float>;

// Finds an embedding's task with a linear classifier: ridge regression on the tasks' texts, and on texts of no task.
class MeaningMatcher {
 public:
  static std::vector<std::string> texts_to_embed(std::span<const config::Task> tasks);

  // `embeddings` are of those texts, in order, and all of one width. With many texts, fitting takes seconds.
  MeaningMatcher(std::span<const config::Task> tasks, std::span<const Embedding> embeddings);

  [[nodiscard]] std::size_t width() const { return mean_.size(); }
  // The embedding must have that width.
  [[nodiscard]] std::optional<std::size_t> match(const Embedding& embedding) const;

 private:
  [[nodiscard]] Embedding centred(const Embedding& embedding) const;

  Embedding mean_;
  std::vector<Embedding> weights_;  // by task, and last for no task
};

}  // namespace warmroute::tasks
