#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/routers.hpp"

namespace warmroute::tasks {

using Embedding = std::vector<float>;

// Finds the task whose texts lie, on average, closest to an embedding.
class MeaningMatcher {
 public:
  static std::vector<std::string> texts_to_embed(std::span<const config::Task> tasks);

  // `embeddings` are of those texts, in order, and all of one width.
  MeaningMatcher(std::span<const config::Task> tasks, std::span<const Embedding> embeddings);

  [[nodiscard]] std::size_t width() const { return centres_.front().size(); }
  // The embedding must have that width.
  [[nodiscard]] std::optional<std::size_t> match(const Embedding& embedding) const;

 private:
  std::vector<Embedding> centres_;  // by task, of length 1
  double similarity_min_ = 0;
};

}  // namespace warmroute::tasks
