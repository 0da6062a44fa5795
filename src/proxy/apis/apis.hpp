#pragma once

#include <array>
#include <memory>

#include "proxy/call.hpp"

namespace warmroute::proxy {

// The call of the API that knows the request's path, or one that forwards it unread.
std::unique_ptr<Call> call_for(const Call::Context& context);

// Each API knows its own paths, and gives nothing for others.
std::unique_ptr<Call> openai_call(const Call::Context& context);
std::unique_ptr<Call> responses_call(const Call::Context& context);
std::unique_ptr<Call> anthropic_call(const Call::Context& context);
std::unique_ptr<Call> sagemaker_call(const Call::Context& context);
std::unique_ptr<Call> native_call(const Call::Context& context);

// A path without a closing slash or "/v1", which llama.cpp does not insist on.
std::string_view bare_path(const net::Head& request);

// Removes the first of a path's segments, and returns it without its slash.
std::string_view take_segment(std::string_view& path);

// An engine's error event, which is among `events`, as a problem that an API can put in its own shape.
wire::Problem stream_failure(std::string_view events);

inline constexpr auto response_end_types =
    std::to_array<std::string_view>({"response.completed", "response.incomplete", "response.failed"});
inline constexpr wire::StreamEnd response_end{R"("response":)", response_end_types};
inline constexpr auto message_end_types = std::to_array<std::string_view>({"message_stop"});
inline constexpr wire::StreamEnd message_end{"message_stop", message_end_types};

inline constexpr Route chat_route{"chat", prompt::Api::chat, &wire::done_marker};
inline constexpr Route completions_route{"completions", prompt::Api::completions, &wire::done_marker};
inline constexpr Route messages_route{"messages", prompt::Api::messages, &message_end};
inline constexpr Route responses_route{"responses", prompt::Api::responses, &response_end};
inline constexpr Route embeddings_route{"embeddings", prompt::Api::embeddings};
inline constexpr Route rerank_route{"rerank", prompt::Api::rerank};
inline constexpr Route stored_route{"stored"};
// Counting computes nothing, so its prompt must not be believed to be cached.
inline constexpr Route count_tokens_route{"count_tokens"};

}  // namespace warmroute::proxy
