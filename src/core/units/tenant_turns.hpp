#pragma once

#include "core/admission/queue_order.hpp"
#include "core/units/model_units.hpp"

namespace warmroute::core {

// The order of a pool with tenants: they take turns by their shares, and only when a replica has room.
class TenantTurns final : public QueueOrder {
 public:
  TenantTurns(WaitQueue& queue, const Fleet& fleet, ModelUnits& units) : QueueOrder(queue, fleet), units_(units) {}

  void admit_waiting(Dispatcher& dispatcher, Time now) override;
  bool narrow(const Fingerprint& prompt, std::vector<Candidate>& candidates, Time now) override;
  void make_room_for(const Fingerprint& prompt, const QueueLimits& limits, Dispatcher& dispatcher, Time now) override;

 private:
  [[nodiscard]] bool has_room(ReplicaId replica, Time now) const override {
    return units_.has_room(fleet()[replica], now);
  }

  ModelUnits& units_;
};

}  // namespace warmroute::core
