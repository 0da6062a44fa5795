#pragma once

#include <functional>

#include "core/fleet/fleet.hpp"

// An engine that finds adapters on demand lists one only once it has been asked for it. These say whom to ask.
namespace warmroute::core {

// Adapters in use whose replicas are all overloaded or unusable.
std::vector<std::string> scarce_adapters(const Fleet& fleet, Time now);

// The idlest fit replica of each base model that does not list the adapter. If others list it, only their base counts.
std::vector<ReplicaId> idlest_without(std::string_view adapter, const Fleet& fleet,
                                      const std::function<bool(ReplicaId)>& is_fit, Time now);

}  // namespace warmroute::core
