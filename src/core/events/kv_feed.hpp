#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/kv_event.hpp"
#include "base/time.hpp"
#include "base/usage.hpp"
#include "core/types.hpp"

namespace warmroute::core {

struct BoundHead;

// In every state but the first, the replica is routed by estimates.
enum class FeedState : std::uint8_t { live, waiting, disconnected, silent, disagreeing };

inline constexpr std::array<std::string_view, 5> feed_state_names{"live", "waiting", "disconnected", "silent",
                                                                  "disagreeing"};
inline constexpr std::array<std::string_view, 3> tier_names{"gpu", "cpu", "storage"};

struct FeedStatus {
  FeedState state = FeedState::disconnected;
  std::uint32_t block_tokens = 0;
  std::array<std::uint64_t, 3> blocks{};  // by tier
  std::uint64_t events = 0;
  std::uint64_t malformed = 0;
  std::uint64_t of_unknown_type = 0;
  std::uint64_t gaps = 0;
  std::uint64_t restarts = 0;
  std::uint64_t overflows = 0;
  std::uint64_t unplaced_blocks = 0;
  std::uint64_t bound_prompts = 0;
  std::uint64_t unbound_prompts = 0;
  std::uint64_t predictions = 0;  // that a reply's count has checked
  std::uint64_t predictions_within_block = 0;
};

// Where a prompt's system messages end, which is where others are likeliest to part from it.
struct Opening {
  std::uint32_t blocks = 0;  // 0 if it is not known
  std::uint32_t tokens = 0;
};

// A prompt that was sent to the replica, with the tokens that the replica makes of it.
struct TokenizedPrompt {
  Ticket ticket = 0;
  std::string model;
  std::vector<Block> blocks;
  std::vector<std::uint32_t> tokens;
  bool open_ended = false;  // plain text or token ids, and not messages
  Opening opening{};
  Hash salt_key = 0;
};

// The end of a prompt and the tokens that an engine generated after it.
struct HeardReply {
  Hash last_block = 0;  // of the prompt's text
  std::uint32_t prompt_tokens = 0;
  std::uint32_t start_tokens = 0;  // where `tokens` begin, which is at a mark
  Hash start_key = 0;
  std::vector<std::uint32_t> tokens;
  bool is_whole = false;  // no further block of it is to come
};

// What a replica's events say of a prompt.
struct Sighting {
  std::uint32_t credit_bytes = 0;  // slower tiers count for less
  std::uint32_t cached_tokens = 0;
  bool from_events = false;       // else they had nothing to say of it
  std::uint32_t known_bytes = 0;  // that the replica may hold, by events or estimates
};

// All that is made of one replica's KV events: its blocks, the prompts bound to them, and whether to trust them.
class KvFeed {
 public:
  // What the estimates of this replica's cache should undergo, in order of severity.
  enum class Upset : std::uint8_t { none, stale, forget };

  // What would be expected without events.
  struct Estimate {
    std::uint32_t held_bytes = 0;
    std::uint32_t running_bytes = 0;  // shared with a request in flight, whose blocks may not be announced yet
    double bytes_per_token = nominal_bytes_per_token;
    bool is_adapter = false;  // the prompt's model
  };

  KvFeed();
  KvFeed(const KvFeed&) = delete;
  KvFeed& operator=(const KvFeed&) = delete;
  ~KvFeed();

  void set_bytes_max(std::size_t bytes_max);

  // The block size that the engine reports, which serves until events show it.
  void set_reported_block(std::uint32_t tokens);

  void connected(bool is_connected);
  void apply(const KvEvent& event, Time now);
  void restarted();
  void lost();
  void skipped(std::uint64_t malformed, std::uint64_t of_unknown_type);
  Upset take_upset();

  // False if the replica's tokens would tell nothing new.
  [[nodiscard]] bool wants_tokens(std::span<const Block> blocks, Time now);
  [[nodiscard]] std::uint32_t bound_bytes(std::span<const Block> blocks);
  // It takes effect once events have shown its blocks.
  void offer(TokenizedPrompt prompt, Time now);
  void note_unbound(std::uint64_t prompts);
  // A next turn brings a reply back as text, which need not give the tokens that were generated. So the replica is
  // asked what it makes of each reply's text, and that is `again`.
  [[nodiscard]] std::optional<HeardReply> take_reply(Time now);
  void bind_reply(const HeardReply& reply, std::span<const std::uint32_t> again);
  // Binds the offered prompts that events have shown.
  void settle(Time now);
  // Lets time pass. Call it a few times a second.
  void review(Time now);

  [[nodiscard]] BoundHead head_of(const Fingerprint& prompt);
  // `own` is from head_of(), and `borrowed` from that of the replica that has bound most of the prompt.
  [[nodiscard]] Sighting look(const Fingerprint& prompt, const BoundHead& own, const BoundHead& borrowed,
                              const Estimate& estimate, Time now) const;
  void sent(Ticket ticket, const Fingerprint& prompt, const Sighting& sighting, double bytes_per_token);
  void ended(Ticket ticket, Outcome outcome, const Usage& usage, Time now);

  [[nodiscard]] FeedState state() const;
  [[nodiscard]] FeedStatus status() const;

 private:
  struct State;
  std::unique_ptr<State> state_;  // keeps Boost's containers out of this header
};

}  // namespace warmroute::core
