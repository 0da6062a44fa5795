#pragma once

#include <optional>
#include <span>
#include <string>

#include "net/head.hpp"
#include "wire/error_body.hpp"

namespace warmroute::proxy {

// Whether it is for inference or only reads.
bool is_known_route(const net::Head& request);
bool is_allowed_path(std::string_view path, std::span<const std::string> allow_paths);

// Refuses all but the known inference and read-only routes, unless `allow_paths` covers it.
std::optional<wire::Problem> refuse_control_path(const net::Head& request, std::span<const std::string> allow_paths);

}  // namespace warmroute::proxy
