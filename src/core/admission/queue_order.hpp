#pragma once

#include <vector>

#include "core/admission/wait_queue.hpp"
#include "core/fleet/fleet.hpp"
#include "core/policy/policy.hpp"

namespace warmroute::core {

enum class Availability : std::uint8_t { room, full, nobody };

// What an order of the queue may ask of its Router.
class Dispatcher {
 public:
  virtual ~Dispatcher() = default;

  // Leaves the replicas that could take a waiting request in candidates().
  virtual Availability gather_for(Ticket waiting, Time now) = 0;
  virtual std::vector<Candidate>& candidates() = 0;
  // Whether it may use every replica of its model. If it finds them full, so will those behind it.
  [[nodiscard]] virtual bool is_ordinary(Ticket waiting) const = 0;
  [[nodiscard]] virtual bool policy_weighs_costs() const = 0;
  // Places it on one of candidates(), or refuses it if there is nobody.
  virtual void end_wait(Ticket waiting, Availability availability, Time now) = 0;
  virtual void refuse_waiting(Ticket waiting, Refusal refusal, Time now) = 0;
};

// Who gets a pool's room. This one serves the oldest first; a pool with tenants has TenantTurns.
class QueueOrder {
 public:
  QueueOrder(const WaitQueue& queue, const Fleet& fleet) : queue_(queue), fleet_(fleet) {}
  virtual ~QueueOrder() = default;

  // Ends the wait of every request that there is room for.
  virtual void admit_waiting(Dispatcher& dispatcher, Time now);
  // Takes out the candidates that a first attempt may not have. False if it has to wait.
  virtual bool narrow(const Fingerprint& /*prompt*/, std::vector<Candidate>& /*candidates*/, Time /*now*/) {
    return true;
  }
  // May refuse waiting requests, so that a new one fits in the queue.
  virtual void make_room_for(const Fingerprint& /*prompt*/, const QueueLimits& /*limits*/, Dispatcher& /*dispatcher*/,
                             Time /*now*/) {}

 protected:
  [[nodiscard]] const WaitQueue& queue() const { return queue_; }
  [[nodiscard]] const Fleet& fleet() const { return fleet_; }

 private:
  const WaitQueue& queue_;
  const Fleet& fleet_;
};

}  // namespace warmroute::core
