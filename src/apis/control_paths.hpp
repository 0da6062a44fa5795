#pragma once

#include <optional>
#include <span>
#include <string>

#include "apis/call.hpp"
#include "wire/error_body.hpp"

namespace warmroute::apis {

// Whether it is for inference or only reads.
bool is_known_route(const Call& call);
bool is_allowed_path(std::string_view path, std::span<const std::string> allow_paths);

// Refuses all but the known inference and read-only routes, unless `allow_paths` covers it.
std::optional<wire::Problem> refuse_control_path(const Call& call, std::span<const std::string> allow_paths);

}  // namespace warmroute::apis
