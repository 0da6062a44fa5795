#include "tasks/meaning_matcher.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <string_view>

namespace warmroute::tasks {
namespace {

// Models differ widely in how similar they find unrelated texts. These show it for the model at hand, so that no
// threshold needs setting.
constexpr auto unrelated_texts = std::to_array<std::string_view>({
    "The kettle stood on the windowsill all afternoon.",
    "Moss grows on the north side of the old wall.",
    "A grey heron waited by the canal.",
    "Her umbrella was left on the second shelf.",
    "The choir meets in the hall on Thursdays.",
    "Gravel crunched under the wheelbarrow.",
    "Those curtains used to be yellow.",
    "The tide had gone out by noon.",
    "Somebody has moved the ladder again.",
    "Pigeons gathered on the clock tower.",
    "The drawer is full of spare buttons.",
    "It was quiet on the stairs.",
});
constexpr double deviations_to_match = 2;

double dot(const Embedding& a, const Embedding& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

Embedding unit(Embedding embedding) {
  const double length = std::sqrt(dot(embedding, embedding));
  if (length == 0) return embedding;
  for (float& value : embedding) value = static_cast<float>(value / length);
  return embedding;
}

}  // namespace

std::vector<std::string> MeaningMatcher::texts_to_embed(std::span<const config::Task> tasks) {
  std::vector<std::string> texts;
  for (const config::Task& task : tasks) {
    texts.push_back(task.description);
    texts.insert(texts.end(), task.examples.begin(), task.examples.end());
  }
  texts.insert(texts.end(), unrelated_texts.begin(), unrelated_texts.end());
  return texts;
}

MeaningMatcher::MeaningMatcher(std::span<const config::Task> tasks, std::span<const Embedding> embeddings) {
  for (const config::Task& task : tasks) {
    Embedding total(embeddings.front().size());
    for (const Embedding& each : embeddings.first(1 + task.examples.size())) {
      std::ranges::transform(total, unit(each), total.begin(), std::plus());
    }
    embeddings = embeddings.subspan(1 + task.examples.size());
    centres_.push_back(unit(std::move(total)));
  }
  double sum = 0;
  double squares = 0;
  for (const Embedding& unrelated : embeddings) {
    const Embedding direction = unit(unrelated);
    for (const Embedding& centre : centres_) {
      const double similarity = dot(direction, centre);
      sum += similarity;
      squares += similarity * similarity;
    }
  }
  const auto count = static_cast<double>(embeddings.size() * centres_.size());
  const double mean = sum / count;
  similarity_min_ = mean + (deviations_to_match * std::sqrt(std::max(0.0, (squares / count) - (mean * mean))));
}

std::optional<std::size_t> MeaningMatcher::match(const Embedding& embedding) const {
  const Embedding direction = unit(embedding);
  std::optional<std::size_t> best;
  double best_similarity = similarity_min_;
  for (std::size_t task = 0; task < centres_.size(); ++task) {
    const double similarity = dot(direction, centres_[task]);
    if (similarity <= best_similarity) continue;
    best = task;
    best_similarity = similarity;
  }
  return best;
}

}  // namespace warmroute::tasks
