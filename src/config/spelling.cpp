#include "config/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace warmroute::config {
namespace {

constexpr std::size_t word_bytes_max = 48;

std::string fold(std::string_view word) {
  std::string folded;
  for (const unsigned char c : word.substr(0, word_bytes_max)) {
    if (c != '-' && c != '_') folded += static_cast<char>(std::tolower(c));
  }
  return folded;
}

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      const std::size_t replace = cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, replace});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

}  // namespace

std::optional<std::string> closest(std::string_view typed, const std::vector<std::string>& known) {
  const auto word = fold(typed);
  std::size_t to_beat = std::clamp<std::size_t>(word.size() / 3, 1, 3) + 1;
  std::optional<std::string> best;
  for (const auto& candidate : known) {
    const auto folded = fold(candidate);
    const bool cut_short = word.size() >= 4 && folded.size() > word.size() && folded.starts_with(word);
    const auto distance = cut_short ? 1 : edit_distance(word, folded);
    if (distance < to_beat) {
      to_beat = distance;
      best = candidate;
    }
  }
  return best;
}

std::string did_you_mean(const std::optional<std::string>& word) {
  return word ? fmt::format("; did you mean \"{}\"?", *word) : "";
}

std::string quote(std::string_view typed) {
  const auto kept = std::min(typed.find_first_of(":="), word_bytes_max) + 1;
  return fmt::format("{:?}", fmt::format("{}{}", typed.substr(0, kept), typed.size() > kept ? "..." : ""));
}

}  // namespace warmroute::config
