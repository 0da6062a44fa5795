#pragma once

#include <array>
#include <memory>

#include "apis/call.hpp"

namespace warmroute::apis {

// The call of the API that knows the request's path, or one that forwards it unread.
std::unique_ptr<Call> call_for(const Call::Context& context);

// What each API's file defines as NAME_call. It gives nothing for a request that is not its own.
using MakeCall = std::unique_ptr<Call>(const Call::Context& context);

#include "all_apis.hpp"

// A path without a closing slash or "/v1", which llama.cpp does not insist on.
std::string_view bare_path(const net::Head& request);

// Removes the first of a path's segments, and returns it without its slash.
std::string_view take_segment(std::string_view& path);

// An engine's error event, which is among `events`, as a problem that an API can put in its own shape.
wire::Problem stream_failure(std::string_view events);

inline constexpr Route chat_route{"chat", prompt::Api::chat, &wire::done_marker};
inline constexpr Route completions_route{"completions", prompt::Api::completions, &wire::done_marker};
extern const Route messages_route;
extern const Route responses_route;
inline constexpr Route embeddings_route{"embeddings", prompt::Api::embeddings};
inline constexpr Route rerank_route{"rerank", prompt::Api::rerank};
inline constexpr Route stored_route{"stored"};
// Counting computes nothing, so its prompt must not count as cached.
inline constexpr Route count_tokens_route{"count_tokens"};

}  // namespace warmroute::apis
