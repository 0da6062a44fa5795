#include "tasks/meaning_matcher.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string_view>

namespace warmroute::tasks {
namespace {

// Requests on subjects that hardly any router has a task for. They show what a model makes of a question as such, so
// that no threshold needs setting.
constexpr auto unrelated_texts = std::to_array<std::string_view>({
    "Why do herons stand on one leg?",
    "Who invented the umbrella?",
    "How do I polish brass?",
    "What is the oldest bell in the world?",
    "My curtains have faded in the sun",
    "Which glue works on wicker?",
    "How are marbles made?",
    "When did people start keeping pigeons?",
    "What makes the tide go out?",
    "Is it bad luck to walk under a ladder?",
    "Tips for joining a choir",
    "How can I get moss off a wall?",
    "The garden gate squeaks",
    "What's the best way to store candles?",
    "Who holds the record in pole vaulting?",
    "How does a sundial work?",
    "Should I get a goldfish or a hamster?",
    "What is a mayor responsible for?",
    "Tell me about the Bronze Age",
    "How do I learn to juggle?",
    "Do you have any hobbies?",
    "Hello, how are you?",
    "Okay, go on",
    "What are clouds made of?",
    "Where does cork come from?",
    "Which hat suits a round face?",
    "My cousin never returns what he borrows",
    "What is good manners at a funeral?",
    "Who starred in the first silent film?",
    "How long does rhubarb keep?",
    "Explain the scoring in darts",
    "Can a person ever be truly selfless?",
});

// Chosen on bench/models_prompts_tuning.toml. A class's texts score near 1 for it, and others near 0.
constexpr double ridge = 0.38;
constexpr double share_of_unrelated_score = 0.5;
constexpr double lead_to_match = 0.1;

using Numbers = std::vector<double>;

double dot(const Embedding& a, const Embedding& b) { return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0); }

void add(Embedding& total, const Embedding& part, double times) {
  const auto factor = static_cast<float>(times);
  for (std::size_t index = 0; index < total.size(); ++index) total[index] += factor * part[index];
}

Embedding unit(Embedding embedding) {
  const double length = std::sqrt(dot(embedding, embedding));
  if (length == 0) return embedding;
  for (float& value : embedding) value = static_cast<float>(value / length);
  return embedding;
}

// Forward substitution, for as many rows of the lower triangle as there are values.
void solve_lower(std::span<const Numbers> lower, Numbers& values) {
  for (std::size_t row = 0; row < values.size(); ++row) {
    const double known = std::transform_reduce(lower[row].begin(), lower[row].end() - 1, values.begin(), 0.0);
    values[row] = (values[row] - known) / lower[row].back();
  }
}

void solve_transposed(std::span<const Numbers> lower, Numbers& values) {
  for (std::size_t row = values.size(); row-- > 0;) {
    values[row] /= lower[row].back();
    for (std::size_t column = 0; column < row; ++column) values[column] -= lower[row][column] * values[row];
  }
}

// The Cholesky factor of the points' products with each other. The points come class by class. A larger class has a
// larger ridge, so that it does not win by numbers.
std::vector<Numbers> factor_products(std::span<const Embedding> points, std::span<const std::size_t> class_sizes) {
  std::vector<Numbers> lower;
  for (const std::size_t size : class_sizes) {
    for (const Embedding& point : points.subspan(lower.size(), size)) {
      Numbers row(lower.size());
      for (std::size_t other = 0; other < row.size(); ++other) row[other] = dot(point, points[other]);
      solve_lower(lower, row);
      const double diagonal = dot(point, point) + (ridge * std::sqrt(static_cast<double>(size)));
      row.push_back(std::sqrt(diagonal - std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0)));
      lower.push_back(std::move(row));
    }
  }
  return lower;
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

MeaningMatcher::MeaningMatcher(std::span<const config::Task> tasks, std::span<const Embedding> embeddings)
    : mean_(embeddings.front().size()) {
  for (const Embedding& each : embeddings) add(mean_, unit(each), 1 / static_cast<double>(embeddings.size()));
  std::vector<Embedding> points;
  points.reserve(embeddings.size());
  for (const Embedding& each : embeddings) points.push_back(centred(each));

  std::vector<std::size_t> class_sizes;
  class_sizes.reserve(tasks.size() + 1);
  for (const config::Task& task : tasks) class_sizes.push_back(1 + task.examples.size());
  class_sizes.push_back(unrelated_texts.size());

  // Solved for a share of each text, since there are usually far fewer texts than dimensions.
  const std::vector<Numbers> lower = factor_products(points, class_sizes);
  std::size_t first = 0;
  for (const std::size_t size : class_sizes) {
    Numbers shares(points.size());
    std::ranges::fill(std::span(shares).subspan(first, size), 1.0);
    first += size;
    solve_lower(lower, shares);
    solve_transposed(lower, shares);
    Embedding& weights = weights_.emplace_back(width());
    for (std::size_t text = 0; text < points.size(); ++text) add(weights, points[text], shares[text]);
  }
}

// Some models put all texts in one narrow cone. Without what they have in common, the same constants suit any model.
Embedding MeaningMatcher::centred(const Embedding& embedding) const {
  Embedding direction = unit(embedding);
  add(direction, mean_, -1);
  return unit(std::move(direction));
}

std::optional<std::size_t> MeaningMatcher::match(const Embedding& embedding) const {
  if (dot(embedding, embedding) == 0) return std::nullopt;
  const Embedding point = centred(embedding);
  std::optional<std::size_t> best;
  double best_score = lead_to_match + (share_of_unrelated_score * dot(point, weights_.back()));
  for (std::size_t task = 0; task + 1 < weights_.size(); ++task) {
    if (const double score = dot(point, weights_[task]); score > best_score) {
      best = task;
      best_score = score;
    }
  }
  return best;
}

}  // namespace warmroute::tasks
