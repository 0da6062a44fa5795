#pragma once

#include <optional>
#include <string_view>

#include "apis/call.hpp"

// The headers and the members of a body that no tenant may send. docs/guides/tenants.md lists them too.
namespace warmroute::features {

inline constexpr std::string_view salt_key = "cache_salt";

std::optional<wire::Problem> refuse_headers(const net::Fields& fields);

// Refuses a body that has such a member, or that an engine might read otherwise than we do. Otherwise gives its
// cache_salt as written, which is empty for none.
Result<std::string_view, wire::Problem> check_body(std::string_view body, const apis::Route& route,
                                                   const config::Tenant& tenant);

std::optional<wire::Problem> refuse_form(const net::Fields& head, std::string_view body, const config::Tenant& tenant);

// A WebSocket message, which may change its session's model.
std::optional<wire::Problem> refuse_message(std::string_view text, const config::Tenant& tenant);

}  // namespace warmroute::features
