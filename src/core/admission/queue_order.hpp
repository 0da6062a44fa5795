#pragma once

#include <optional>
#include <string>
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
  // For one that had none when it came: an earlier request may have brought its prefix somewhere since.
  virtual void find_homes(Ticket waiting, Time now) = 0;
  // Places it on one of candidates(), or refuses it if there is nobody.
  virtual void end_wait(Ticket waiting, Availability availability, Time now) = 0;
  virtual void refuse_waiting(Ticket waiting, Refusal refusal, Time now) = 0;
};

// Who gets a pool's room: the oldest request that is at home there. The oldest of all would land wherever room happened
// to appear, and miss the cache. A pool with tenants has TenantTurns.
class QueueOrder {
 public:
  QueueOrder(WaitQueue& queue, const Fleet& fleet) : queue_(queue), fleet_(fleet) {}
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
  // Is shown waiting requests, oldest first, and picks the one to place.
  class Pick {
   public:
    Pick(QueueOrder& order, Dispatcher& dispatcher, Time now) : order_(order), dispatcher_(dispatcher), now_(now) {}

    // False once it need see no more.
    bool consider(Ticket ticket);
    // False if there was no place for any.
    bool place();

   private:
    [[nodiscard]] bool is_open(ReplicaId replica) const;
    [[nodiscard]] bool has_open_home(const WaitQueue::Entry& entry) const;

    QueueOrder& order_;
    Dispatcher& dispatcher_;
    Time now_;
    std::optional<Ticket> picked_;
    std::vector<Ticket> passed_;
    std::vector<std::string_view> full_models_;
    const std::string* gathered_for_ = nullptr;  // the model that the candidates are of
  };

  // Of a candidate.
  [[nodiscard]] virtual bool has_room(ReplicaId /*replica*/, Time /*now*/) const { return true; }
  [[nodiscard]] const WaitQueue& queue() const { return queue_; }
  [[nodiscard]] const Fleet& fleet() const { return fleet_; }

 private:
  WaitQueue& queue_;
  const Fleet& fleet_;
};

}  // namespace warmroute::core
