#pragma once

#include <string>
#include <string_view>

#include "prompt/reader.hpp"
#include "wire/error_body.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::apis {

// A kind of request.
struct Route {
  std::string_view name = "other";  // a literal, for metrics
  prompt::Api api = prompt::Api::other;
  const wire::StreamEnd* stream_end = nullptr;  // null unless it generates text
  bool is_native = false;                       // one engine's own, whose other members we do not know
  const prompt::Format* format = nullptr;       // with Api::own

  [[nodiscard]] bool generates() const { return stream_end != nullptr; }
  [[nodiscard]] bool streams_lines() const { return generates() && stream_end->in_lines; }
};

struct ErrorReply {
  unsigned status = 500;
  std::string body;
  std::string fields{};  // lines from append_field
};

ErrorReply openai_error_reply(const wire::Problem& problem, std::string_view request_id);

// How an API's clients are answered. The defaults are OpenAI's.
struct Dialect {
  ErrorReply (*error_reply)(const wire::Problem& problem, std::string_view request_id) = openai_error_reply;
  // Ends a stream in a way that makes the API's SDKs raise.
  std::string (*error_event)(const wire::Problem& problem) = wire::openai_error_event;
  std::string_view request_id_field = "x-request-id";
  bool reads_reply = false;               // so it must not be compressed
  bool wraps_errors = false;              // a replica's refusal reaches the client as an error of ours
  bool reframes = false;                  // the reply then has no known length, and can always end in an error event
  std::optional<Duration> sdk_timeout{};  // the default of its SDKs, if that is short and they do not send it
};

}  // namespace warmroute::apis
