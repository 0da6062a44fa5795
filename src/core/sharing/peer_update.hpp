#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/time.hpp"
#include "base/usage.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// Names one run of one gateway.
using GatewayId = std::uint64_t;

// What one gateway tells the others of one pool: hashes and counts.
struct PeerUpdate {
  static constexpr Duration interval = 5ms;  // between batches

  // It has the whole prompt, so that it makes sense to a gateway that has missed everything before.
  struct Placed {
    Hash replica = 0;    // its key
    Fingerprint prompt;  // only its blocks, sizes, hint, tenant and flags
    std::uint32_t held_bytes = 0;
    std::uint32_t held_anywhere_bytes = 0;
  };
  struct FirstToken {};
  struct Ended {
    Outcome outcome = Outcome::served;
    bool computed = false;  // the replica got through the prompt
    Usage usage;            // only its counts
  };
  // A replica has lost its cache. It belongs to no ticket.
  struct Emptied {
    Hash replica = 0;
  };

  struct Event {
    Ticket ticket = 0;
    Time at;
    std::variant<Placed, FirstToken, Ended, Emptied> what;
  };

  GatewayId gateway = 0;
  std::uint64_t sequence = 0;  // one more than the last, unless something was lost in between
  std::vector<Event> events;
  bool more = false;  // for its sender: not all has fitted
};

}  // namespace warmroute::core
