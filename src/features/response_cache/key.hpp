#pragma once

#include <optional>
#include <string_view>

#include "apis/call.hpp"
#include "net/replier.hpp"
#include "pool/response_cache.hpp"

namespace warmroute::features {

// The SHA-256 of all that an answer depends on, who asks included. Nothing if the answer may not be shared or kept.
std::optional<pool::ResponseCache::Key> repeat_key(const net::Replier& client, const apis::Route& route,
                                                   std::string_view body, const config::Settings& settings,
                                                   const config::Tenant* tenant);

// Whether the client refuses an answer that was begun before it asked.
bool wants_fresh_answer(const net::Head& request);

// Whether any Cache-Control field of a request or a reply has this directive.
bool has_cache_directive(const net::Head& head, std::string_view directive);

}  // namespace warmroute::features
