#include "core/events/open_replies.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace warmroute::core {
namespace {

constexpr std::size_t open_replies_max = 256;
constexpr std::size_t heard_tokens_max = 1U << 13U;
// Of the prompt's end, since a reply's first token may merge with it.
constexpr std::uint32_t context_tokens_min = 12;

}  // namespace

void OpenReplies::open(const TokenizedPrompt& prompt, Hash tag) {
  const std::span tokens(prompt.tokens);
  const auto count = static_cast<std::uint32_t>(tokens.size());
  if (open_.size() == open_replies_max || count < context_tokens_min) return;
  const std::uint32_t start = (count - context_tokens_min) / mark_tokens * mark_tokens;
  const Hash start_key = key_of(tokens.first(start), prompt.salt_key);
  const auto context = tokens.subspan(start);
  open_.emplace(count, Open{.ticket = prompt.ticket,
                            .key = key_of(context, start_key),
                            .tag = tag,
                            .reply = {.last_block = prompt.blocks.back().hash,
                                      .prompt_tokens = count,
                                      .start_tokens = start,
                                      .start_key = start_key,
                                      .tokens = {context.begin(), context.end()}}});
}

void OpenReplies::hear(TokenPlace start, std::span<const std::uint32_t> tokens) {
  const auto end = static_cast<std::uint32_t>(start.tokens + tokens.size());
  std::vector<ByLength::node_type> continued;
  for (auto next = open_.lower_bound(start.tokens); next != open_.end() && next->first < end;) {
    const auto each = next++;
    const std::uint32_t passed = each->first - start.tokens;
    start = {.key = key_of(tokens.first(passed), start.key), .tag = start.tag, .tokens = each->first};
    tokens = tokens.subspan(passed);
    Open& open = each->second;
    if (open.key != start.key || open.tag != start.tag) continue;
    if (open.reply.tokens.size() + tokens.size() > heard_tokens_max) continue;
    open.reply.tokens.insert(open.reply.tokens.end(), tokens.begin(), tokens.end());
    open.key = key_of(tokens, open.key);
    continued.push_back(open_.extract(each));
  }
  for (auto& node : continued) {
    node.key() = end;
    open_.insert(std::move(node));
  }
}

OpenReplies::ByLength::iterator OpenReplies::find(Ticket ticket) {
  return std::ranges::find(open_, ticket, [](const auto& each) { return each.second.ticket; });
}

// The last token of a reply is never computed.
void OpenReplies::ended(Ticket ticket, const Usage& usage, Time due) {
  const auto found = find(ticket);
  if (found == open_.end()) return;
  const std::uint32_t output = usage.output_tokens.value_or(usage.output_events);
  found->second.end_tokens = found->second.reply.prompt_tokens + std::max(output, 1U) - 1;
  found->second.due = due;
}

void OpenReplies::abandon(Ticket ticket) {
  if (const auto found = find(ticket); found != open_.end()) open_.erase(found);
}

std::optional<HeardReply> OpenReplies::take(std::uint32_t block_tokens, Time now) {
  for (auto each = open_.begin(); each != open_.end();) {
    const auto& [length, open] = *each;
    const bool whole = length / block_tokens >= open.end_tokens / block_tokens;
    if (open.due == never || (!whole && now < open.due)) {
      ++each;
    } else if (length == open.reply.prompt_tokens) {
      each = open_.erase(each);
    } else {
      each->second.reply.is_whole = whole;
      return std::move(open_.extract(each).mapped().reply);
    }
  }
  return std::nullopt;
}

std::uint32_t OpenReplies::tokens_after(Hash last_block) const {
  for (const auto& [length, open] : open_) {
    if (open.due != never && open.reply.last_block == last_block) return open.end_tokens - open.reply.prompt_tokens;
  }
  return 0;
}

void OpenReplies::drop_overdue(Time before) {
  std::erase_if(open_, [before](const auto& each) { return each.second.due < before; });
}

}  // namespace warmroute::core
