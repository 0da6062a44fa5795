#include "core/events/kv_feed.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/events/bindings.hpp"
#include "core/events/open_replies.hpp"

namespace warmroute::core {
namespace {

// The share of a prefill that loading it from each tier saves.
constexpr std::array<double, tier_count> tier_credit{1, 0.9, 0.5};
// An engine's blocks need not end where ours do, so missing less than one of ours is missing nothing.
constexpr std::uint32_t rounding_tokens = 64;

constexpr std::size_t offers_max = 256;
constexpr std::size_t offered_tokens_max = std::size_t{1} << 21U;
constexpr std::size_t adapters_max = 1024;
// How long after a reply its events may arrive.
constexpr Duration event_delay_max = 1s;
// While others decode, SGLang announces a reply only every 40 steps.
constexpr Duration reply_delay_max = 10s;
// A feed is silent after three replies that say they computed blocks. Where replies have no count it takes nine, since
// the engine may have had a prompt before we came.
constexpr std::uint32_t counted_reply_weight = 3;
constexpr std::uint32_t unannounced_weight_max = 9;
// Hybrid models have blocks of hundreds of tokens.
constexpr std::uint32_t unknown_block_tokens = 1024;
// A prediction is plainly wrong when it is off by this much, and by this share.
constexpr std::uint32_t wrong_tokens_min = 128;
constexpr double wrong_share_min = 0.25;

// The last 16 checks. Half of them failing loses trust, and it takes a far better run to win it back.
class TrackRecord {
 public:
  void note(bool failed) {
    failures_ = static_cast<std::uint16_t>((failures_ * 2U) + (failed ? 1U : 0U));
    bad_ = std::popcount(failures_) >= (bad_ ? 3 : 8);
  }
  [[nodiscard]] bool bad() const { return bad_; }

 private:
  std::uint16_t failures_ = 0;
  bool bad_ = false;
};

double credited_tokens(const TierReach& reach) {
  double tokens = 0;
  for (std::size_t tier = 0; tier < tier_count; ++tier) {
    tokens += tier_credit.at(tier) * (reach.at(tier) - (tier == 0 ? 0 : reach.at(tier - 1)));
  }
  return tokens;
}

}  // namespace

struct KvFeed::State {
  struct Offer {
    TokenizedPrompt prompt;
    std::vector<Hash> marks;
    Time due = never;
    bool searched = false;    // for orphans, since the last of them came
    bool was_cached = false;  // so that it needed no new block
  };

  struct Flight {
    Sighting sighting;
    std::uint32_t new_tokens = 0;  // that we know no reason for the replica to hold
    bool is_evidence = false;      // the engine caches such a prompt, and counts its hits
    std::uint64_t stores_before = 0;
    std::uint64_t removals_before = 0;
  };

  void drop_blocks(Upset why) {
    mirror.clear();
    bindings = {};
    replies = {};
    upset = std::max(upset, why);
  }

  [[nodiscard]] Hash tag_of(const std::string& model, bool is_adapter = false) const {
    if (is_adapter || adapters.contains(model)) return adapter_tag(model);
    // SGLang takes MODEL:ADAPTER.
    const std::size_t colon = model.find(':');
    const std::string_view adapter = colon == std::string::npos ? "" : std::string_view(model).substr(colon + 1);
    return adapters.contains(adapter) ? adapter_tag(adapter) : 0;
  }

  bool try_bind(Offer& offer, Time now) {
    const TokenizedPrompt& prompt = offer.prompt;
    const Hash tag = tag_of(prompt.model);
    if (!mirror.has_seen(offer.marks, tag) && !std::exchange(offer.searched, true)) {
      mirror.adopt_orphans(prompt.tokens, offer.marks, {.key = prompt.salt_key, .tag = tag}, now);
    }
    if (!mirror.has_seen(offer.marks, tag)) return false;
    const std::span tokens(prompt.tokens);
    bindings.bind(prompt.blocks,
                  {.marks = std::move(offer.marks),
                   .tag = tag,
                   .tokens = static_cast<std::uint32_t>(tokens.size()),
                   .tail_sketch = sketch_of(tokens.last(tokens.size() % mirror.step_tokens())),
                   .blocks = static_cast<std::uint32_t>(prompt.blocks.size()),
                   .size_bytes = prompt.blocks.back().end_bytes,
                   .open_ended = prompt.open_ended},
                  prompt.opening, bytes_max / 4);
    ++counts.bound_prompts;
    tokens_record.note(false);
    return true;
  }

  [[nodiscard]] Sighting sight(const BoundHead& head, Time now) const {
    if (head.binding == nullptr || head.tokens == 0) return {};
    const TierReach reach = mirror.reach(head.binding->marks, head.tokens, head.binding->tag, now);
    const bool whole = reach[0] > 0 && reach[0] + rounding_tokens > head.tokens;
    const double share = whole ? 1 : credited_tokens(reach) / head.tokens;
    return {.credit_bytes = static_cast<std::uint32_t>(share * head.bytes),
            .cached_tokens = with_late_reply(beyond_last_mark(reach.back(), head.tokens), head),
            .from_events = true};
  }

  // A next turn may come before the events of the reply that it holds.
  [[nodiscard]] std::uint32_t with_late_reply(std::uint32_t reached, const BoundHead& head) const {
    if (head.awaited_reply == 0 || reached + mirror.step_tokens() <= head.binding->tokens) return reached;
    const double lasting = bindings.lasting_share() * replies.tokens_after(head.awaited_reply);
    const std::uint32_t block = std::max(mirror.block_tokens(), 1U);
    return std::max(reached, (head.binding->tokens + static_cast<std::uint32_t>(lasting)) / block * block);
  }

  // Blocks smaller than a mark cannot be looked up. Those after the last mark are taken to be held if that is.
  [[nodiscard]] std::uint32_t beyond_last_mark(std::uint32_t reached, std::uint32_t tokens) const {
    const std::uint32_t block = mirror.block_tokens();
    if (block == 0 || block >= mark_tokens || reached + mark_tokens <= tokens) return reached;
    return reached == 0 ? 0 : std::max(reached, tokens / block * block);
  }

  [[nodiscard]] std::uint32_t block_tokens() const {
    if (mirror.block_tokens() > 0) return mirror.step_tokens();
    return reported_block_tokens > 0 ? std::max(reported_block_tokens, mark_tokens) : unknown_block_tokens;
  }

  // Of a served request after which no block was announced.
  void note_unannounced(const Flight& flight, const Usage& usage, Time now) {
    const bool counted = usage.cached_tokens && usage.prompt_tokens;
    const std::uint32_t computed = counted
                                       ? *usage.prompt_tokens - std::min(*usage.prompt_tokens, *usage.cached_tokens)
                                       : std::min(flight.new_tokens, usage.prompt_tokens.value_or(flight.new_tokens));
    if (computed / 2 < block_tokens()) return;
    unannounced_weight = std::min(unannounced_weight + (counted ? counted_reply_weight : 1), unannounced_weight_max);
    if (unannounced_weight == unannounced_weight_max) silent_at = std::min(silent_at, now + event_delay_max);
  }

  void end_offer(Ticket ticket, Outcome outcome, const Usage& usage, Time now) {
    const auto offer = std::ranges::find(offers, ticket, [](const auto& each) { return each.prompt.ticket; });
    if (offer == offers.end()) return;
    if (outcome == Outcome::served) {
      offer->due = now + event_delay_max;
      offer->was_cached = usage.cached_tokens.value_or(0) + mirror.step_tokens() >= offer->prompt.tokens.size();
    } else {
      offered_tokens -= offer->prompt.tokens.size();
      offers.erase(offer);
    }
  }

  // Of a prompt's first `bytes`, by the bound head or the offered opening that comes closest to them.
  [[nodiscard]] double tokens_up_to(std::uint32_t bytes, std::span<const Block> blocks, BoundHead known,
                                    double bytes_per_token) const {
    for (const Offer& offer : offers) {
      const Opening& opening = offer.prompt.opening;
      if (opening.blocks == 0 || opening.blocks > std::min(blocks.size(), offer.prompt.blocks.size())) continue;
      const Block& last = blocks[opening.blocks - 1];
      if (last.end_bytes > known.bytes && last.end_bytes <= bytes && last == offer.prompt.blocks[opening.blocks - 1]) {
        known = {.bytes = last.end_bytes, .tokens = opening.tokens};
      }
    }
    return known.tokens + ((static_cast<double>(bytes) - known.bytes) / bytes_per_token);
  }

  void check(const Flight& flight, std::uint32_t cached_tokens) {
    const auto [less, more] = std::minmax(flight.sighting.cached_tokens, cached_tokens);
    ++counts.predictions;
    if (more - less <= std::max(mirror.block_tokens(), mark_tokens)) ++counts.predictions_within_block;
    // Blocks may go while a request waits in the engine, and a feed that tells of that is right.
    if (cached_tokens < more && more - less > mirror.step_tokens() && removals != flight.removals_before) return;
    const std::uint32_t noise = std::max(wrong_tokens_min, mirror.step_tokens());
    if (more > noise) replies_record.note(more - less > std::max<double>(noise, wrong_share_min * more));
  }

  BlockMirror mirror;
  Bindings bindings;
  OpenReplies replies;
  std::set<std::string, std::less<>> adapters;  // that events have named
  std::deque<Offer> offers;
  std::size_t offered_tokens = 0;
  std::unordered_map<Ticket, Flight> flights;
  std::size_t bytes_max = std::size_t{64} << 20U;
  FeedStatus counts;
  Upset upset = Upset::none;
  bool connected = false;
  bool silent = false;
  std::uint64_t stores = 0;
  std::uint64_t removals = 0;
  std::uint32_t reported_block_tokens = 0;
  std::uint32_t unannounced_weight = 0;  // of the replies that computed blocks, since any block was last stored
  Time silent_at = never;
  TrackRecord replies_record;
  TrackRecord tokens_record;
};

KvFeed::KvFeed() : state_(std::make_unique<State>()) {}
KvFeed::~KvFeed() = default;

void KvFeed::set_bytes_max(std::size_t bytes_max) { state_->bytes_max = bytes_max; }
void KvFeed::set_reported_block(std::uint32_t tokens) { state_->reported_block_tokens = tokens; }
void KvFeed::connected(bool is_connected) { state_->connected = is_connected; }
KvFeed::Upset KvFeed::take_upset() { return std::exchange(state_->upset, Upset::none); }
void KvFeed::note_unbound(std::uint64_t prompts) { state_->counts.unbound_prompts += prompts; }

void KvFeed::restarted() {
  ++state_->counts.restarts;
  state_->drop_blocks(Upset::forget);
}

void KvFeed::lost() {
  ++state_->counts.gaps;
  state_->drop_blocks(Upset::stale);
}

void KvFeed::skipped(std::uint64_t malformed, std::uint64_t of_unknown_type) {
  state_->counts.malformed += malformed;
  state_->counts.of_unknown_type += of_unknown_type;
}

void KvFeed::apply(const KvEvent& event, Time now) {
  State& state = *state_;
  ++state.counts.events;
  if (event.kind != KvEvent::Kind::stored) ++state.removals;
  if (event.kind == KvEvent::Kind::cleared) return state.drop_blocks(Upset::forget);
  if (event.kind == KvEvent::Kind::removed) return state.mirror.remove(event);
  ++state.stores;
  state.silent = false;
  state.unannounced_weight = 0;
  state.silent_at = never;
  if (!event.adapter.empty() && state.adapters.size() < adapters_max) state.adapters.insert(event.adapter);
  const auto unplaced = state.mirror.unplaced();
  state.mirror.store(event, now);
  if (const auto start = state.mirror.start_of(event)) state.replies.hear(*start, event.tokens);
  if (state.mirror.unplaced() != unplaced && !event.tokens.empty()) {
    for (auto& offer : state.offers) offer.searched = false;
  }
  if (state.mirror.size_bytes() > state.bytes_max / 4 * 3) {
    ++state.counts.overflows;
    state.drop_blocks(Upset::none);
  }
}

bool KvFeed::wants_tokens(std::span<const Block> blocks, Time now) {
  if (blocks.empty() || !state_->connected || state_->silent) return false;
  const BoundHead head = state_->bindings.head_of(blocks, state_->mirror);
  return head.bytes < blocks.back().end_bytes || state_->sight(head, now).credit_bytes < head.bytes ||
         state() == FeedState::disagreeing;
}

std::uint32_t KvFeed::bound_bytes(std::span<const Block> blocks) {
  return state_->bindings.head_of(blocks, state_->mirror).bytes;
}

void KvFeed::offer(TokenizedPrompt prompt, Time now) {
  State& state = *state_;
  if (prompt.blocks.empty() || prompt.tokens.size() < state.mirror.step_tokens()) return;
  const bool in_flight = state.flights.contains(prompt.ticket);
  if (in_flight && !prompt.open_ended && state.bindings.sees_next_turns()) {
    state.replies.open(prompt, state.tag_of(prompt.model));
  }
  const Time due = in_flight ? never : now + event_delay_max;
  state.offered_tokens += prompt.tokens.size();
  auto marks = marks_of(prompt.tokens, prompt.salt_key);
  state.offers.push_back({.prompt = std::move(prompt), .marks = std::move(marks), .due = due});
  settle(now);
  while (state.offers.size() > offers_max || state.offered_tokens > offered_tokens_max) {
    state.offered_tokens -= state.offers.front().prompt.tokens.size();
    state.offers.pop_front();
    note_unbound(1);
  }
}

std::optional<HeardReply> KvFeed::take_reply(Time now) {
  return state_->replies.take(std::max(state_->mirror.block_tokens(), 1U), now);
}

void KvFeed::bind_reply(const HeardReply& reply, std::span<const std::uint32_t> again) {
  state_->bindings.bind_reply(reply, again);
}

void KvFeed::settle(Time now) {
  State& state = *state_;
  std::erase_if(state.offers, [&](State::Offer& offer) {
    if (!state.try_bind(offer, now)) {
      if (now < offer.due) return false;
      note_unbound(1);
      const bool telling = offer.prompt.tokens.size() >= state.mirror.step_tokens() && !offer.was_cached &&
                           state.unannounced_weight == 0;
      if (telling && state.connected && state.stores > 0) state.tokens_record.note(true);
    }
    state.offered_tokens -= offer.prompt.tokens.size();
    return true;
  });
}

void KvFeed::review(Time now) {
  state_->silent = now >= state_->silent_at;
  state_->replies.drop_overdue(now - event_delay_max);
  settle(now);
}

BoundHead KvFeed::head_of(const Fingerprint& prompt) { return state_->bindings.head_of(prompt.blocks, state_->mirror); }

Sighting KvFeed::look(const Fingerprint& prompt, const BoundHead& own, const BoundHead& borrowed,
                      const Estimate& estimate, Time now) const {
  const State& state = *state_;
  Sighting best = state.sight(own, now);
  const std::uint32_t step = state.mirror.step_tokens();
  const bool has_all_bound = best.cached_tokens + step > own.tokens;
  // Events cannot speak for text that is not bound, or for blocks that are still being computed.
  const std::uint32_t guessed = has_all_bound && estimate.held_bytes > own.bytes
                                    ? std::max(estimate.held_bytes, estimate.running_bytes)
                                    : estimate.running_bytes;
  if (guessed > best.credit_bytes) {
    const BoundHead& known = guessed >= borrowed.bytes && borrowed.bytes > own.bytes ? borrowed : own;
    const double tokens = state.tokens_up_to(guessed, prompt.blocks, known, estimate.bytes_per_token);
    best.credit_bytes = guessed;
    best.cached_tokens = std::max(best.cached_tokens, static_cast<std::uint32_t>(std::max(tokens, 0.0)) / step * step);
    best.from_events = false;
  }

  Sighting other;
  if (!prompt.token_marks.empty()) {
    const std::uint32_t tokens = (prompt.blocks.back().end_bytes / nominal_bytes_per_token) - 1;
    const TierReach reach =
        state.mirror.reach(prompt.token_marks, tokens, state.tag_of(prompt.model, estimate.is_adapter), now);
    const auto credit = static_cast<std::uint32_t>(credited_tokens(reach)) / rounding_tokens * rounding_tokens;
    other = {.credit_bytes = credit * nominal_bytes_per_token,
             .cached_tokens = state.beyond_last_mark(reach.back(), tokens),
             .from_events = true};
    if (best.from_events) best.cached_tokens = 0;  // this is exact
  } else if (borrowed.bytes > own.bytes) {
    other = state.sight(borrowed, now);
  }
  if (other.cached_tokens > best.cached_tokens) {
    other.credit_bytes = std::max(other.credit_bytes, best.credit_bytes);
    return other;
  }
  return best;
}

void KvFeed::sent(Ticket ticket, const Fingerprint& prompt, const Sighting& sighting, double bytes_per_token) {
  const std::uint32_t new_bytes = prompt.size_bytes - std::min(prompt.size_bytes, sighting.known_bytes);
  state_->flights[ticket] = {.sighting = sighting,
                             .new_tokens = static_cast<std::uint32_t>(new_bytes / bytes_per_token),
                             .is_evidence = !prompt.blocks.empty() && !prompt.may_skip_cache,
                             .stores_before = state_->stores,
                             .removals_before = state_->removals};
}

void KvFeed::ended(Ticket ticket, Outcome outcome, const Usage& usage, Time now) {
  State& state = *state_;
  const auto node = state.flights.extract(ticket);
  if (!node) return;
  state.end_offer(ticket, outcome, usage, now);
  if (outcome != Outcome::served) return state.replies.abandon(ticket);
  state.replies.ended(ticket, usage, now + reply_delay_max);

  const State::Flight& flight = node.mapped();
  if (!flight.is_evidence) return;
  if (usage.cached_tokens && flight.sighting.from_events) state.check(flight, *usage.cached_tokens);
  if (state.stores == flight.stores_before) state.note_unannounced(flight, usage, now);
}

FeedState KvFeed::state() const {
  if (!state_->connected) return FeedState::disconnected;
  if (state_->silent) return FeedState::silent;
  if (state_->replies_record.bad() || state_->tokens_record.bad()) return FeedState::disagreeing;
  return state_->stores == 0 ? FeedState::waiting : FeedState::live;
}

FeedStatus KvFeed::status() const {
  FeedStatus status = state_->counts;
  status.state = state();
  status.block_tokens = state_->mirror.block_tokens();
  status.blocks = state_->mirror.blocks();
  status.unplaced_blocks = state_->mirror.unplaced();
  return status;
}

}  // namespace warmroute::core
