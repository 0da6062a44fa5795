#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "base/prompt_form.hpp"
#include "core/events/kv_feed.hpp"

namespace warmroute::pool {

// A request whose tokens are yet to be asked for.
struct UnboundPrompt {
  core::TokenizedPrompt prompt;
  std::string body;
  PromptForm form = PromptForm::chat;
  std::uint32_t bound_bytes = 0;  // of its head, by earlier prompts
};

// One replica's backlog of them. The oldest go first, since a conversation's later turn tells all that they would.
class UnboundPrompts {
 public:
  static constexpr std::size_t count_max = 64;
  static constexpr std::size_t bytes_max = std::size_t{8} << 20U;

  // Returns how many were dropped.
  std::size_t push(UnboundPrompt prompt) {
    bytes_ += prompt.body.size();
    queue_.push_back(std::move(prompt));
    std::size_t dropped = 0;
    for (; queue_.size() > count_max || bytes_ > bytes_max; ++dropped) pop();
    return dropped;
  }

  std::optional<UnboundPrompt> pop() {
    if (queue_.empty()) return std::nullopt;
    std::optional oldest(std::move(queue_.front()));
    queue_.pop_front();
    bytes_ -= oldest->body.size();
    return oldest;
  }

 private:
  std::deque<UnboundPrompt> queue_;
  std::size_t bytes_ = 0;
};

}  // namespace warmroute::pool
