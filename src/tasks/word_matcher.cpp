#include "tasks/word_matcher.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <string>

namespace warmroute::tasks {
namespace {

constexpr std::size_t stem_bytes = 6;

// English words that say nothing of a task.
constexpr std::string_view empty_words =
    " a about again all also am an and any are as at be been but by can could did do does don for from get give go had "
    "has have he hello help her here hi his how i if in is it its just like ll m me more my need no not now of ok okay "
    "on one or our out please s she should so some t than thank thanks that the their them then there these they this "
    "those to too up us ve very want was we were what when where which who why will with would yes you your ";

bool is_empty_word(const std::string& word) {
  return word.size() <= stem_bytes && empty_words.find(' ' + word + ' ') != std::string_view::npos;
}

std::string_view stem_of(std::string_view word) {
  for (const std::string_view ending : {"ing", "ies", "ed", "es", "s", "e", "y"}) {
    if (!word.ends_with(ending) || word.size() < ending.size() + 3) continue;
    word.remove_suffix(ending.size());
    break;
  }
  return word.substr(0, stem_bytes);
}

// The bytes of the character that begins so.
std::size_t width_of(unsigned char lead) {
  constexpr std::array<unsigned char, 3> leads{0xc0, 0xe0, 0xf0};
  return 1 + static_cast<std::size_t>(std::ranges::count_if(leads, [lead](unsigned char min) { return lead >= min; }));
}

class Terms {
 public:
  explicit Terms(std::string_view text) {
    while (!text.empty()) {
      const std::string_view character = text.substr(0, width_of(text.front()));
      text.remove_prefix(character.size());
      read(character);
    }
    end_word();
    std::ranges::sort(terms_);
    terms_.erase(std::ranges::unique(terms_).begin(), terms_.end());
  }

  // Each once.
  [[nodiscard]] const std::vector<Hash>& all() const { return terms_; }

 private:
  void read(std::string_view character) {
    const auto lead = static_cast<unsigned char>(character.front());
    // Scripts without spaces have characters of three bytes, and are taken two at a time. 0xe2 leads punctuation.
    const bool unspaced = character.size() == 3 && lead != 0xe2;
    if (unspaced && last_unspaced_ != 0) terms_.push_back(chain(last_unspaced_, hash_bytes(character)));
    last_unspaced_ = unspaced ? hash_bytes(character) : 0;
    if (character.size() == 2) {
      word_ += character;
    } else if (lead < 0x80 && std::isalnum(lead) != 0) {
      word_ += static_cast<char>(std::tolower(lead));
    } else {
      end_word();
    }
  }

  void end_word() {
    if (word_.empty()) return;
    if (word_.find_first_not_of("0123456789") == std::string::npos) word_ = "0";  // one number is as good as another
    if (!is_empty_word(word_)) terms_.push_back(hash_bytes(stem_of(word_)));
    word_.clear();
  }

  std::vector<Hash> terms_;
  std::string word_;
  Hash last_unspaced_ = 0;
};

}  // namespace

WordMatcher::WordMatcher(std::span<const config::Task> tasks) : task_count_(tasks.size()) {
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const auto count = [&](std::string_view text) {
      for (const Terms terms(text); const Hash term : terms.all()) {
        auto& uses = uses_[term];
        if (uses.empty() || uses.back().task != task) uses.push_back({.task = task});
        ++uses.back().weight;
      }
    };
    count(tasks[task].name + ' ' + tasks[task].description);
    std::ranges::for_each(tasks[task].examples, count);
  }
  std::vector<double> squares(task_count_);
  for (auto& [term, uses] : uses_) {
    const double rarity = std::log(1 + (static_cast<double>(task_count_) / static_cast<double>(uses.size())));
    for (Use& use : uses) {
      use.weight = (1 + std::log(use.weight)) * rarity;
      squares[use.task] += use.weight * use.weight;
      use.weight *= rarity;  // for the request's side of the product
    }
  }
  for (auto& [term, uses] : uses_) {
    for (Use& use : uses) use.weight /= std::sqrt(squares[use.task]);
  }
}

std::optional<std::size_t> WordMatcher::match(std::string_view text) const {
  std::vector<double> scores(task_count_);
  for (const Terms terms(text); const Hash term : terms.all()) {
    const auto found = uses_.find(term);
    if (found == uses_.end()) continue;
    for (const Use& use : found->second) scores[use.task] += use.weight;
  }
  const auto best = std::ranges::max_element(scores);
  if (best == scores.end() || *best == 0) return std::nullopt;
  return static_cast<std::size_t>(best - scores.begin());
}

}  // namespace warmroute::tasks
