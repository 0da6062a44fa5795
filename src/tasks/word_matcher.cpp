#include "tasks/word_matcher.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <numeric>
#include <string>
#include <vector>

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
  [[nodiscard]] Hash together() const { return std::accumulate(terms_.begin(), terms_.end(), Hash{}, chain); }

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

WordMatcher::WordMatcher(std::span<const config::Task> tasks) {
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const auto note = [task](std::unordered_map<Hash, Use>& uses, Hash key, bool describes) {
      Use& use = uses.try_emplace(key, Use{.task = task}).first->second;
      use.is_shared = use.is_shared || use.task != task;
      use.describes = use.describes || describes;
    };
    const auto read = [&](std::string_view text, bool describes) {
      const Terms terms(text);
      for (const Hash term : terms.all()) note(terms_, term, describes);
      if (!terms.all().empty()) note(texts_, terms.together(), describes);
    };
    read(tasks[task].name, true);
    read(tasks[task].description, true);
    for (const std::string& example : tasks[task].examples) read(example, false);
  }
}

std::optional<std::size_t> WordMatcher::match(std::string_view text) const {
  const Terms terms(text);
  if (const auto same = texts_.find(terms.together()); same != texts_.end() && !same->second.is_shared) {
    return same->second.task;
  }
  struct Evidence {
    std::size_t terms = 0;
    bool describes = false;
  };
  std::map<std::size_t, Evidence> by_task;
  std::size_t total = 0;
  for (const Hash term : terms.all()) {
    const auto found = terms_.find(term);
    if (found == terms_.end() || found->second.is_shared) continue;
    Evidence& evidence = by_task[found->second.task];
    ++evidence.terms;
    evidence.describes = evidence.describes || found->second.describes;
    ++total;
  }
  const std::size_t terms_min = std::min<std::size_t>(2, terms.all().size());
  for (const auto& [task, evidence] : by_task) {
    if (evidence.describes && evidence.terms >= terms_min && evidence.terms >= 2 * (total - evidence.terms))
      return task;
  }
  return std::nullopt;
}

bool WordMatcher::says_little(std::string_view text) { return Terms(text).all().size() < 2; }

}  // namespace warmroute::tasks
