#pragma once

#include <cstdint>
#include <span>

#include "core/types.hpp"

// Whether an attempt did useful work, and if not, whose fault that was. Every front and the simulator ask here.
namespace warmroute::core {

// What was seen of one reply.
struct Evidence {
  unsigned status = 200;
  unsigned error_status = 0;      // of an error inside a reply whose status said success; 0 for none
  bool blank = false;             // it has ended, and is no reply of its API
  bool silent = false;            // a proper reply with no text or result, which a few requests rightly get
  bool silence_is_habit = false;  // its replica's last replies were silent too
  bool cut_short = false;
};

Outcome outcome_of(const Evidence& evidence);

constexpr bool did_no_work(Outcome outcome) { return outcome != Outcome::served && outcome != Outcome::cancelled; }

// One of a request's attempts, with what was known of its replica at the time.
struct PastAttempt {
  Outcome outcome = Outcome::served;
  bool replica_was_working = false;  // on other requests, of late
  bool replica_was_sound = false;    // and had failed none since
  bool may_be_too_long = false;      // for that replica's context, and not for every sibling's
};

enum class Blame : std::uint8_t {
  unknown,     // the other attempts settle nothing
  replicas,    // a sibling served the same request
  requests,    // a sibling that works failed it in the same way
  too_long,    // a sibling served it, and it may not have fitted here
  uncompared,  // no sibling had its say, so only their record on other requests can tell
};

// Why one attempt did no work, in the light of all that the request has had, oldest first.
Blame blame_for(std::size_t failed, std::span<const PastAttempt> attempts);

// Whether another replica might do better than the last of these.
bool deserves_another_attempt(std::span<const PastAttempt> attempts);

}  // namespace warmroute::core
