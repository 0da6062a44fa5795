#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lab/emulator/completion.hpp"

namespace warmroute::emulator {

inline constexpr std::string_view emulated_version = "0.32.0+emulated";

// Words a completion's answer as vLLM does. A whole reply has every member, and a stream's events only some.
class Reply {
 public:
  // `completion` must outlive the reply. `serial` goes into its id.
  Reply(const Completion& completion, std::uint64_t serial, std::int64_t unix_seconds);

  [[nodiscard]] std::string whole(std::uint32_t cached_tokens) const;

  // One event for each token up to the `tokens`th that has had none yet. The last token's is followed by the ending.
  void append_events(std::string& out, std::uint32_t tokens, std::uint32_t cached_tokens);

 private:
  [[nodiscard]] bool is_chat() const { return completion_->api == Api::chat; }
  void append_word(std::string& out, std::string_view word, bool last) const;
  [[nodiscard]] std::string transfer_params(std::uint32_t cached_tokens) const;
  [[nodiscard]] std::string ids(std::size_t first, std::size_t count) const;
  [[nodiscard]] std::string usage(std::uint32_t cached_tokens) const;
  [[nodiscard]] std::string prompt_details(std::uint32_t cached_tokens) const;

  const Completion* completion_;
  std::string opening_;  // of every JSON object, up to the first choice
  std::uint32_t tokens_sent_ = 0;
  std::string_view unsent_;
};

std::string model_list(const Settings& settings, std::int64_t unix_seconds);

}  // namespace warmroute::emulator
