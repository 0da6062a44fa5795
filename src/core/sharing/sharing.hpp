#pragma once

#include <map>
#include <optional>
#include <span>
#include <unordered_map>

#include "base/plausible_usage.hpp"
#include "core/index/hint_table.hpp"
#include "core/index/prefix_index.hpp"
#include "core/observer.hpp"
#include "core/sharing/outbox.hpp"
#include "core/units/model_units.hpp"

namespace warmroute::core {

// Makes one pool's Routers on several gateways act as one. Each tells of its own requests, and plays the others' into
// its index, load and model units. Health stays each gateway's own, since it depends on the path to the replica.
class Sharing {
 public:
  Sharing(Fleet& fleet, PrefixIndex& index, HintTable& hints, ModelUnits& units)
      : fleet_(fleet), index_(index), hints_(hints), units_(units) {}

  void start(GatewayId self, Time now);
  void stop(Time now);
  // The gateways that take new requests, in an order that all agree on, and those that only finish theirs. The load of
  // any other is dropped, as is that of one that has gone silent. Call it every second or so: it also tells of caches
  // that were lost, and that our own requests go on.
  void set_gateways(std::span<const GatewayId> serving, std::span<const GatewayId> leaving, Time now);

  // The Router tells of its own requests.
  void placed(const Decision& decision);
  void first_token(Ticket ticket, Time now);
  void ended(Ticket ticket, Outcome outcome, bool computed, const Usage& usage, Time now);

  [[nodiscard]] bool has_update() const { return !outbox_.empty(); }
  std::optional<PeerUpdate> take_update();
  // Afterwards, waiting requests may have room. `observer` may be null.
  void hear(const PeerUpdate& update, Observer* observer, Time now);

  // The key of a replica that another gateway has just used, and that this pool lacks.
  std::optional<Hash> take_unknown_replica() { return std::exchange(unknown_replica_, std::nullopt); }

  [[nodiscard]] std::uint32_t gateways() const { return gateways_; }
  [[nodiscard]] Unseen unseen(Time now) const;
  // The requests on a replica that count against a limit for all gateways.
  [[nodiscard]] std::uint32_t counted_against(std::uint32_t in_flight_max, const Load& load) const;
  [[nodiscard]] std::uint64_t lost_events() const { return outbox_.lost_events(); }

 private:
  // Another gateway's request.
  struct PeerRequest {
    PrefixIndex::Pin pin;
    Load::Charge charge;
    Prediction prediction;
    bool checkable = false;  // that gateway expected no less than we do
    Hash hint = 0;
    bool hint_was_new = false;
    ModelUnits::UnitCharge unit_charge;
    Time placed_at;
    UsageBounds bounds{};
    bool recent = false;  // otherwise its charge counts only towards a cap
  };

  struct Peer {
    std::uint64_t sequence = 0;
    Time heard_at;
    std::unordered_map<Ticket, PeerRequest> stays;
  };

  std::optional<PeerRequest> begin_stay(const PeerUpdate::Placed& placed, Time at, Time now);
  void end_stay(PeerRequest& peer_request, const PeerUpdate::Ended& ended, Time at, Time now);
  void end_stays(Peer& peer, Time now);
  void vouch_for_load(Time now);
  void hear_of_loss(const PeerUpdate::Emptied& emptied, Time at);

  Fleet& fleet_;
  PrefixIndex& index_;
  HintTable& hints_;
  ModelUnits& units_;
  std::optional<GatewayId> self_;
  Time started_at_;
  Time vouched_at_;
  std::optional<Hash> unknown_replica_;
  std::uint32_t gateways_ = 1;
  Outbox outbox_;
  std::map<GatewayId, Peer> peers_;
  Pace arrivals_;  // elsewhere, in prefill work
  Time last_arrival_;
  double lag_seconds_ = 0;
};

}  // namespace warmroute::core
