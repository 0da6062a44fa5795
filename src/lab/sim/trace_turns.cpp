#include "lab/sim/trace_turns.hpp"

#include <fmt/core.h>

namespace warmroute::sim {

void SessionTurns::add(Line line) {
  const TraceEntry& entry = line.entry;
  const Opening opening{.first_block = entry.blocks.front(), .tokens = entry.input_tokens};
  const auto [before, is_first] = openings_.try_emplace(entry.session, opening);
  if (!is_first) {
    const Opening earlier = std::exchange(before->second, opening);
    // A block that was not full gets another id as the prompt grows.
    const bool could_have_grown = earlier.first_block.size < mooncake_block_tokens && opening.tokens > earlier.tokens;
    if (earlier.first_block.id == opening.first_block.id) {
      ++repeating_;
    } else if (!could_have_grown || entry.lacks_ids) {
      ++fresh_;
    }
  }
  lines_.push_back(std::move(line));
}

Result<TraceReading::Turns> SessionTurns::meaning() const {
  // Whole prompts begin afresh now and then, as after a summary. What a turn adds repeats only by chance.
  if (!has_later_lines() || repeating_ > 2 * fresh_) return TraceReading::Turns::whole;
  if (fresh_ > 20 * repeating_) return TraceReading::Turns::added;
  return Error{fmt::format(
      R"(a later line with the same "session_id" may hold its whole prompt or, as for AIPerf, only what the turn adds. {} such lines begin )"
      "as the one before and {} do not, which leaves it open; give --turns whole or --turns added",
      repeating_, fresh_)};
}

void SessionTurns::give(TraceReading::Turns turns, const std::function<bool(const Line&)>& take) && {
  constexpr std::uint64_t history_tokens_max = 100'000'000;
  std::unordered_map<std::string, TraceEntry> histories;
  for (Line& line : lines_) {
    TraceEntry& entry = line.entry;
    if (turns == TraceReading::Turns::added) {
      TraceEntry& history = histories[entry.session];
      history.blocks.insert(history.blocks.end(), entry.blocks.begin(), entry.blocks.end());
      entry.blocks = history.blocks;
      entry.input_tokens = static_cast<std::uint32_t>(
          std::min(std::uint64_t{entry.input_tokens} + history.input_tokens, history_tokens_max));
      const std::uint32_t answer_tokens = std::max(entry.output_tokens, 1U);
      history.blocks.push_back({.id = scramble(~line.offset), .size = answer_tokens, .ends_message = true});
      history.input_tokens = entry.input_tokens + answer_tokens;
    }
    if (!take(line)) return;
    entry.blocks = std::vector<TraceBlock>();
  }
}

}  // namespace warmroute::sim
