#pragma once

#include <cstdint>

#include "base/task.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// How far a request has come when one of its attempts ends.
struct Progress {
  bool client_has_bytes = false;
  bool is_repeatable = true;    // it may reach a second replica
  bool can_go_on = true;        // it has time left, and something that can send it again
  bool can_resume = false;      // another replica could go on from the bytes that the client has
  bool was_called_off = false;  // by us, and not for a fault of that replica or of the request
};

enum class Next : std::uint8_t { move_on, conclude };

Next after(Outcome outcome, Progress progress);

// A request with a lease, as a socket, Envoy or the simulator carries it.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // In the queue, or for anything else that must be settled before it is sent.
  [[nodiscard]] virtual bool must_wait() const = 0;
  // False if the request has ended.
  virtual Task<bool> wait() = 0;
  // Sends it to its replica and relays the reply, unless that shows first that it does no work.
  virtual Task<Outcome> attempt() = 0;
  [[nodiscard]] virtual Progress progress() const = 0;
  // To another replica, or to the queue. False if it has nowhere to go.
  virtual Task<bool> move_on(Outcome outcome) = 0;
  // The last attempt stands, and the client gets what has come of it.
  virtual Task<> conclude(Outcome outcome) = 0;
};

Task<> run_attempts(Carrier& request);

}  // namespace warmroute::core
