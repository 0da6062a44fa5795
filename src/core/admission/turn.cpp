#include "core/admission/turn.hpp"

namespace warmroute::core {
namespace {

// A conversation forks too, when a turn is edited or tried again, and so does a document that is asked about.
bool is_common(const Stretch& stretch) {
  return stretch.branches >= 20 || (stretch.branches >= 4 && stretch.traffic_share >= 0.1);
}

}  // namespace

Turn read_turn(const Fingerprint& prompt, const Match& match, Time now) {
  Turn turn{.arrived_at = now};
  for (const Stretch& stretch : match.stretches) {
    if (is_common(stretch)) turn.common_bytes = stretch.end_bytes;
  }
  if (!match.stretches.empty()) turn.history_bytes = match.stretches.back().end_bytes - turn.common_bytes;
  turn.new_bytes = prompt.size_bytes - std::min(prompt.size_bytes, turn.known_bytes());
  if (turn.common_bytes > 0) turn.application = prompt.blocks.front().hash;
  if (match.extends) turn.think_time = std::max(now - *match.extends, Duration::zero());
  return turn;
}

}  // namespace warmroute::core
