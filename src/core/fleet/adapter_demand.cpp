#include "core/fleet/adapter_demand.hpp"

#include <algorithm>
#include <set>

namespace warmroute::core {

std::vector<std::string> scarce_adapters(const Fleet& fleet, Time now) {
  double requests = 0;
  for (const ReplicaId id : fleet.active()) requests += fleet[id].load.in_flight();
  const double mean_requests = requests / std::max(static_cast<double>(fleet.active().size()), 1.0);
  const auto has_room = [&](ReplicaId id) {
    const Replica& replica = fleet[id];
    return replica.membership == Replica::Membership::active && replica.health.usable(now) &&
           replica.load.in_flight() <= crowded_requests(mean_requests);
  };
  std::set<std::string> scarce;
  for (ReplicaId id = 0; id < fleet.size(); ++id) {
    if (fleet[id].membership == Replica::Membership::removed || has_room(id)) continue;
    for (const std::string& adapter : fleet[id].adapters.loaded()) {
      if (std::ranges::none_of(fleet.serving(adapter), has_room)) scarce.insert(adapter);
    }
  }
  return {scarce.begin(), scarce.end()};
}

std::vector<ReplicaId> idlest_without(std::string_view adapter, const Fleet& fleet,
                                      const std::function<bool(ReplicaId)>& is_fit, Time now) {
  // One that reports no slots for adapters may have been started without them.
  const auto rank = [](const Replica& each) { return std::pair(!each.adapters.known(), each.load.in_flight()); };
  std::map<std::string_view, ReplicaId> by_base;
  std::set<std::string_view> holders_bases;
  for (const ReplicaId id : fleet.active()) {
    const Replica& replica = fleet[id];
    if (replica.models.empty()) continue;
    if (std::ranges::binary_search(replica.names, adapter)) {
      holders_bases.insert(replica.models.front());
    } else if (replica.health.usable(now) && is_fit(id)) {
      ReplicaId& idlest = by_base.try_emplace(replica.models.front(), id).first->second;
      if (rank(replica) < rank(fleet[idlest])) idlest = id;
    }
  }
  std::vector<ReplicaId> found;
  for (const auto& [base, id] : by_base) {
    if (holders_bases.empty() || holders_bases.contains(base)) found.push_back(id);
  }
  return found;
}

}  // namespace warmroute::core
