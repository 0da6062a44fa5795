#pragma once

#include "request/request.hpp"

// What ties a request to the tokens that a replica's KV events speak of.
namespace warmroute::features {

// Before admission: a prompt of token ids can be matched at once.
std::vector<Hash> token_marks_of(const Request& request, const pool::Pool& pool, prompt::EditedBody& body);

// At each attempt: the replica is asked for a text's tokens in the background.
void bind_to_tokens(Request& request);

}  // namespace warmroute::features
