#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "emulator/completion.hpp"

namespace warmroute::emulator {

// Words a completion's answer as vLLM does.
class Reply {
 public:
  // `completion` must outlive the reply. `serial` goes into its id.
  Reply(const Completion& completion, std::uint64_t serial, std::int64_t unix_seconds);

  [[nodiscard]] std::string whole(std::uint32_t cached_tokens) const;

  // One event for each token up to the `tokens`th that has had none yet. The last token's is followed by the ending.
  void append_events(std::string& out, std::uint32_t tokens, std::uint32_t cached_tokens);

 private:
  void append_event(std::string& out, std::string_view choice, bool last) const;
  [[nodiscard]] std::string usage(std::uint32_t cached_tokens) const;

  const Completion* completion_;
  std::string opening_;  // of every JSON object, up to the first choice
  std::uint32_t tokens_sent_ = 0;
  std::string_view unsent_;
};

std::string model_list(const Settings& settings, std::int64_t unix_seconds);

}  // namespace warmroute::emulator
