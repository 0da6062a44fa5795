#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "base/plausible_usage.hpp"
#include "core/types.hpp"

// What has happened in a pool, with all that is needed to account for it later and without the Router.
namespace warmroute::observe {

inline constexpr std::string_view prefill_route = "prefill";

// What a front knows of a request, and the Router does not.
struct Account {
  std::string_view route;  // a literal
  Time read_at{};          // when its body was whole
  Time admitted_at{};
  std::optional<Time> sent_at{};  // first
  Hash prefilled_by = 0;          // the key of the replica that computed its prompt, and whose leg accounts for that
};

// What the Router has learned of a replica.
struct EngineFacts {
  Hash key = 0;
  double bytes_per_token = nominal_bytes_per_token;
  double page_tokens = 1;
  double prefill_tokens_per_second = 0;  // 0 if not measured
};

// A candidate, as it stood when a request was placed.
struct Option {
  Hash replica = 0;
  float matched_tokens = 0;
  float queued_tokens = 0;
  float cost = 0;  // infinite where the policy gave none
  std::uint32_t in_flight = 0;
};

// Where some of a batch's blocks, options or characters lie.
struct Slice {
  std::uint32_t start = 0;
  std::uint32_t size = 0;
};

// A prompt that some gateway has placed, and the replica that random routing would have chosen.
struct Played {
  Slice blocks;
  std::uint32_t size_bytes = 0;
  std::uint32_t replica_ids = 0;  // one more than the greatest
  std::uint64_t fleet_bytes = 0;
  core::ReplicaId drawn = 0;
  std::uint64_t drawn_bytes = 0;  // its capacity
  double weight = 0;              // 0 if it is not among the sampled ones
  bool has_no_choice = false;     // so random routing would have done the same
};

struct Placed {
  core::Ticket ticket = 0;
  core::ReplicaId replica = 0;
  core::Reason reason = core::Reason::load;
  core::Wait waited = core::Wait::none;
  Played prompt;
  UsageBounds bounds;
  bool token_ids = false;
  bool sized = false;
  bool may_skip_cache = false;
  bool is_prefill_leg = false;
  bool only_decodes = false;
  std::uint32_t held_there_bytes = 0;
  std::uint32_t held_anywhere_bytes = 0;
  float prompt_tokens = 0;
  std::uint32_t candidates = 0;
  Slice options;  // the chosen one first; not all, in a large pool
  Slice model;
};

struct FirstToken {
  core::Ticket ticket = 0;
  Account account;
  Slice request_id;
};

// The request goes on, elsewhere or in the queue.
struct Moved {
  core::ReplicaId replica = 0;
  std::string_view route;
  core::Outcome outcome = core::Outcome::cancelled;
};

struct Ended {
  core::Ticket ticket = 0;
  Account account;
  Slice request_id;
  core::Outcome outcome = core::Outcome::cancelled;
  Usage usage;
  std::optional<core::ReplicaId> replica;  // none in the queue
  EngineFacts engine;
};

// The id has been given to a new replica.
struct Joined {
  core::ReplicaId replica = 0;
};

struct Batch {
  struct Event {
    Time time;
    std::variant<Placed, Played, FirstToken, Moved, Ended, Joined> what;
  };

  template <class Item>
  static std::span<const Item> part_of(const std::vector<Item>& all, Slice slice) {
    return std::span(all).subspan(slice.start, slice.size);
  }
  [[nodiscard]] std::string_view text_of(Slice slice) const { return {text.data() + slice.start, slice.size}; }

  void clear() {
    events.clear();
    blocks.clear();
    options.clear();
    text.clear();
  }

  std::vector<Event> events;
  std::vector<Block> blocks;
  std::vector<Option> options;
  std::vector<char> text;
};

}  // namespace warmroute::observe
