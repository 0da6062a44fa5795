#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::runtime {

// What engines have answered to browsers' preflights, by a hash of the question. Any thread may call it.
class CorsAnswers {
 public:
  struct Answer {
    unsigned status = 0;
    std::string fields;
    Time given_at;
  };

  [[nodiscard]] std::optional<Answer> find(Hash question) const {
    const std::scoped_lock lock(mutex_);
    const auto found = answers_.find(question);
    return found == answers_.end() ? std::nullopt : std::optional(found->second);
  }

  void note(Hash question, const Answer& answer) {
    if (answer.fields.size() > answer_bytes_max) return;
    const std::scoped_lock lock(mutex_);
    if (answers_.size() >= answers_max) answers_.erase(answers_.begin());
    answers_[question] = answer;
  }

 private:
  static constexpr std::size_t answers_max = 1024;
  static constexpr std::size_t answer_bytes_max = 4096;

  mutable std::mutex mutex_;
  std::map<Hash, Answer> answers_;
};

}  // namespace warmroute::runtime
