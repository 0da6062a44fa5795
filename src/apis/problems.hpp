#pragma once

#include <string_view>

#include "config/tenant.hpp"
#include "core/types.hpp"
#include "net/server_connection.hpp"
#include "runtime/directory.hpp"
#include "wire/error_body.hpp"

// Everything that the gateway itself can tell a client has gone wrong. Messages name replicas, never their addresses.
namespace warmroute::apis {

inline constexpr std::string_view engine_quote_start = " An engine had said: ";

wire::Problem unreadable_request(net::Fault fault, const net::ServerLimits& limits);
wire::Problem bad_target();
wire::Problem too_many_requests();
wire::Problem shutting_down();
wire::Problem unknown_model(std::string_view model, const runtime::Directory& directory);
wire::Problem unreadable_model();
// The same for a model that is not the tenant's as for one that does not exist.
wire::Problem model_out_of_reach(std::string_view model, const config::Tenant& tenant);
wire::Problem not_through_picker();
wire::Problem refused(core::Refusal refusal, std::string_view pool);
// A request may pass after `wait`.
wire::Problem over_cap(const config::Tenant& tenant, Duration wait);
wire::Problem no_connection(std::string_view replica, net::Fault fault);
wire::Problem no_reply(std::string_view replica, net::Fault fault);
wire::Problem unusable_reply(std::string_view replica, unsigned status, std::string_view body);
wire::Problem broken_reply(std::string_view replica, net::Fault fault);
wire::Problem cannot_resume();
wire::Problem lost_shared_reply();
// `limit` is the key of the setting that ran out.
wire::Problem out_of_time(std::string_view replica, std::string_view limit);

}  // namespace warmroute::apis
