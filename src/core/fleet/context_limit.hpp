#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/fingerprint.hpp"
#include "base/time.hpp"

namespace warmroute::core {

// The context that a request needs, at the nominal rate, so that replicas with equal limits are treated alike.
inline std::uint64_t context_tokens_of(const Fingerprint& prompt) {
  return (std::uint64_t{prompt.size_bytes} / nominal_bytes_per_token) + prompt.output_tokens_max;
}

// How long a request one replica takes: what it says, or less if it has refused one that a sibling served.
class ContextLimit {
 public:
  static constexpr std::uint64_t unknown = std::numeric_limits<std::uint64_t>::max();

  void report(std::uint64_t tokens) {
    const std::uint64_t reported = tokens == 0 ? unknown : tokens;
    if (reported != reported_) *this = {};
    reported_ = reported;
  }

  void served(std::uint64_t tokens) {
    longest_served_ = std::max(longest_served_, tokens);
    if (tokens > learned_) learned_until_ = {};
  }

  void refused(std::uint64_t tokens, Time now) {
    if (tokens <= longest_served_) return;
    learned_ = std::min(this->tokens(now), tokens - 1);
    learned_until_ = now + 1min;  // it may have had another cause, and learning it again is cheap
  }

  [[nodiscard]] std::uint64_t tokens(Time now) const { return now < learned_until_ ? learned_ : reported_; }
  [[nodiscard]] bool has_served(std::uint64_t tokens) const { return tokens <= longest_served_; }

  // An engine that does not say may take anything.
  [[nodiscard]] bool may_exceed(const ContextLimit& other) const {
    return reported_ == unknown || other.reported_ == unknown || reported_ > other.reported_;
  }
  void forget_refusals() { learned_until_ = {}; }

  // Whether its length could explain why a request was refused. Dense text has a token for each byte.
  [[nodiscard]] bool could_exclude(std::uint64_t tokens) const {
    constexpr std::uint64_t smallest_context = 512;
    if (has_served(tokens)) return false;
    if (reported_ != unknown) return tokens * nominal_bytes_per_token > reported_;
    return longest_served_ > 0 && tokens * nominal_bytes_per_token > smallest_context;
  }

 private:
  Time learned_until_;
  std::uint64_t learned_ = unknown;
  std::uint64_t reported_ = unknown;
  std::uint64_t longest_served_ = 0;
};

}  // namespace warmroute::core
