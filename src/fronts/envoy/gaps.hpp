#pragma once

#include <optional>
#include <string_view>

#include "request/request.hpp"
#include "runtime/runtime.hpp"
#include "wire/error_body.hpp"

// What works only on the client port, and how that is told.
namespace warmroute::envoy {

// The picker hands the leased replica's key to its caller, who may be anybody.
std::optional<wire::Problem> refuse_to_tell_key(const Request& request);

wire::Problem wrong_body_mode();

// Sets or withdraws each pool's warnings.
void warn_of_gaps(const runtime::Snapshot& snapshot);

}  // namespace warmroute::envoy
