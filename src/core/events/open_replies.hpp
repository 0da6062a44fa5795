#pragma once

#include <map>
#include <optional>

#include "core/events/block_mirror.hpp"
#include "core/events/kv_feed.hpp"

namespace warmroute::core {

// Gathers the tokens of replies from the events that announce them.
class OpenReplies {
 public:
  // For a prompt that is still being answered.
  void open(const TokenizedPrompt& prompt, Hash tag);
  void hear(TokenPlace start, std::span<const std::uint32_t> tokens);
  void ended(Ticket ticket, const Usage& usage, Time due);
  void abandon(Ticket ticket);
  // One that has ended, and whose blocks have all come or are overdue.
  std::optional<HeardReply> take(std::uint32_t block_tokens, Time now);
  void drop_overdue(Time before);
  // The tokens of a reply that has ended and is yet to be taken, by its prompt's last block. 0 for any other.
  [[nodiscard]] std::uint32_t tokens_after(Hash last_block) const;

 private:
  struct Open {
    Ticket ticket = 0;
    Hash key = 0;  // where it stands
    Hash tag = 0;
    std::uint32_t end_tokens = 0;  // as far as usage or the stream's events tell
    Time due = never;
    HeardReply reply;
  };
  using ByLength = std::multimap<std::uint32_t, Open>;  // the prompt's tokens and those heard

  ByLength::iterator find(Ticket ticket);

  ByLength open_;
};

}  // namespace warmroute::core
