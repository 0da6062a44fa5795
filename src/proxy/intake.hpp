#pragma once

#include "proxy/clients.hpp"
#include "proxy/request.hpp"

namespace warmroute::proxy {

// The steps that take a request in. False if the request has failed.

// Takes the newest settings, and finds out who asks. Without the body, a signature is checked as far as it can be.
bool check_caller(Request& request, std::optional<std::string_view> body = std::nullopt);
// Once the body is there, which a signature covers and a reload may have overtaken.
bool confirm_caller(Request& request);

// All that the head can settle, before a byte of the body is read or asked for.
bool screen_head(Request& request, const net::Status& head, net::ServerConnection& connection, Clients::Entry& entry);
bool take_body(Request& request, Result<net::Body, net::Fault>& body, Clients::Entry& entry);

// Whom an upload counts against. All that may yet prove forged share one holder, from however many addresses they come.
Hash holder_of_body(const Request& request, const Clients::Entry& entry);

}  // namespace warmroute::proxy
