#pragma once

#include <optional>
#include <string>

#include "apis/caller.hpp"
#include "base/result.hpp"
#include "config/tenant.hpp"
#include "net/head.hpp"
#include "runtime/directory.hpp"
#include "wire/error_body.hpp"

namespace warmroute::apis {

// Answers GET /v1/models and /v1/models/ID from the replicas' merged lists. Gives nothing for other requests, and
// while no replica has listed any model: those are forwarded.
std::optional<Result<std::string, wire::Problem>> answer_about_models(const net::Head& request,
                                                                      const runtime::Directory& directory,
                                                                      const Caller& caller);

}  // namespace warmroute::apis
