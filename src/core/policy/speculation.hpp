#pragma once

#include "core/policy/policy.hpp"

namespace warmroute::core {

// The seconds of decoding that a request would save on a speculative replica, against the usual choice. It is 0 unless
// the request is decode-heavy and both replicas were measured of late, at the load that the request would meet.
double speculation_gain_seconds(const Situation& situation, const Candidate& speculative, const Candidate& usual);

}  // namespace warmroute::core
