#pragma once

#include <optional>

#include "apis/call.hpp"

namespace warmroute::apis {

// How long the caller will wait for its reply, where its SDK says so or is known to.
std::optional<Duration> client_timeout(const Call& call);

}  // namespace warmroute::apis
