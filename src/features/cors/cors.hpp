#pragma once

#include "request/request.hpp"

// The engines decide which pages may call them. The gateway asks them, and lets the same pages read its own replies.
namespace warmroute::features {

bool is_preflight(const net::Head& request);
// A preflight cannot bring a key, so it is answered for anybody.
Task<> answer_preflight(Request& request);

// For a reply of the gateway's own. Empty unless a page is asking that the engines would answer.
Task<std::string> cors_fields(Request& request);
// Lets a page that may read a reply read our fields in it too.
void expose_own_fields(std::string& lines);

}  // namespace warmroute::features
