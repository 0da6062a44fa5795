#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warmroute::core {

// A small index. It is given out again once its replica is removed and that replica's requests have ended.
using ReplicaId = std::uint32_t;

// Names one request, from submit to finish or cancel. Never reused.
using Ticket = std::uint64_t;

enum class Reason : std::uint8_t {
  warm,         // the replica holds the longest known prefix
  cold,         // no replica holds any of it
  spill,        // a better-placed replica was too busy
  spread,       // the prefix is so common that it needs another copy
  hint,         // its session key went there last
  load,         // there was no prompt to go by
  stored,       // it holds the response or conversation that the request names
  adapter,      // it has the LoRA adapter on its GPU
  loaded,       // it has the model in memory
  speculative,  // it speculates, and was measured to write faster for it
  random,
  round_robin,
  least_outstanding,
  prefix_hash,
  decode,  // another replica computed the prompt, and this one had the most room for the reply
  pull,    // it loads the prefix from a busier replica
};

inline constexpr std::array<std::string_view, 16> reason_names{"warm",
                                                               "cold",
                                                               "spill",
                                                               "spread",
                                                               "hint",
                                                               "load",
                                                               "stored",
                                                               "adapter",
                                                               "loaded",
                                                               "speculative",
                                                               "random",
                                                               "round-robin",
                                                               "least-outstanding",
                                                               "prefix-hash",
                                                               "decode",
                                                               "pull"};

constexpr std::string_view to_string(Reason reason) { return reason_names.at(static_cast<std::size_t>(reason)); }

struct Grant {
  ReplicaId replica = 0;
  Reason reason = Reason::load;
  std::uint32_t expected_cached_tokens = 0;
  bool last_resort = false;       // the replica is down or ejected, and so are its siblings
  bool silence_is_habit = false;  // its last replies had no text, so another such is a failure
  bool is_split = false;          // the prompt should go to a prefill replica first
  bool must_split = false;        // or this one will not take it
  std::optional<ReplicaId> pulls_from{};
  float expected_seconds = 0;  // until the end of a prefill leg; 0 if unknown
};

enum class Refusal : std::uint8_t {
  no_replica,
  queue_full,
  queue_timeout,
  too_slow,    // no replica would meet the SLO
  no_cache,    // under an SLO, its conversation would have had to wait for room
  names_peer,  // in a pool whose replicas we pair
  unreadable,  // and so it might
};

// With neither a grant nor a refusal, the request waits. A refusal ends its ticket.
struct Admission {
  Ticket ticket = 0;
  std::optional<Grant> grant;
  std::optional<Refusal> refusal;
  bool is_held = false;  // it waits at the ConversationGate, which bounds that wait itself, and not in the queue
};

// What a request has waited for. The later outranks the earlier.
enum class Wait : std::uint8_t { none, replica, cache };

inline constexpr std::array<std::string_view, 3> wait_names{"none", "replica", "cache"};

constexpr std::string_view to_string(Wait wait) { return wait_names.at(static_cast<std::size_t>(wait)); }

// How one attempt on one replica ended. Whose fault it was is for failover/judgement.hpp to say.
enum class Outcome : std::uint8_t {
  served,
  rejected,     // a 4xx or a redirection
  busy,         // 429 or 503
  errored,      // another 5xx, an error inside a reply, or an empty reply
  broken,       // the connection failed or fell silent
  unreachable,  // no connection could be made, or the replica has hung
  cancelled,    // the client left, or we could not go on
};

inline constexpr std::array<std::string_view, 7> outcome_names{"served", "rejected",    "busy",     "errored",
                                                               "broken", "unreachable", "cancelled"};

constexpr std::string_view to_string(Outcome outcome) { return outcome_names.at(static_cast<std::size_t>(outcome)); }

constexpr bool is_failure(Outcome outcome) {
  return outcome == Outcome::errored || outcome == Outcome::broken || outcome == Outcome::unreachable;
}

}  // namespace warmroute::core
