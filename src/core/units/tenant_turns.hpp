#pragma once

#include <string>

#include "core/admission/queue_order.hpp"
#include "core/units/model_units.hpp"

namespace warmroute::core {

// The order of a pool with tenants: they take turns by their shares, and only when a replica has room.
class TenantTurns final : public QueueOrder {
 public:
  TenantTurns(const WaitQueue& queue, const Fleet& fleet, ModelUnits& units)
      : QueueOrder(queue, fleet), units_(units) {}

  void admit_waiting(Dispatcher& dispatcher, Time now) override;
  bool narrow(const Fingerprint& prompt, std::vector<Candidate>& candidates, Time now) override;
  void make_room_for(const Fingerprint& prompt, const QueueLimits& limits, Dispatcher& dispatcher, Time now) override;

 private:
  std::optional<Ticket> choose(Hash tenant, std::vector<std::string>& full_models, Dispatcher& dispatcher, Time now);
  void place(Hash tenant, Ticket ticket, Dispatcher& dispatcher, Time now);
  [[nodiscard]] bool has_room(ReplicaId replica, Time now) const { return units_.has_room(fleet()[replica], now); }

  ModelUnits& units_;
};

}  // namespace warmroute::core
