#pragma once

#include "proxy/request.hpp"

// What ties a request to the tokens that a replica's KV events speak of.
namespace warmroute::proxy {

// Before admission: a prompt of token ids can be matched at once.
void mark_token_ids(Request& request, const runtime::Pool& pool);

// At each attempt: the replica is asked for a text's tokens in the background.
void bind_to_tokens(Request& request);

}  // namespace warmroute::proxy
