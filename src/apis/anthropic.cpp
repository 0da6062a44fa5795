// Anthropic's Messages API.

#include <fmt/core.h>

#include <utility>

#include "apis/apis.hpp"
#include "prompt/billing_block.hpp"
#include "wire/json_text.hpp"
#include "wire/sse.hpp"

namespace warmroute::apis {
namespace {

std::string_view error_type(unsigned status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "overloaded_error";
    case 504: return "timeout_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

std::string error_member(const wire::Problem& problem) {
  return fmt::format(R"("type":"error","error":{{"type":"{}","message":{}}})", error_type(problem.status),
                     wire::json_string(problem.message));
}

ErrorReply anthropic_error_reply(const wire::Problem& problem, std::string_view request_id) {
  return {.status = problem.status,
          .body = fmt::format(R"({{{},"request_id":{}}})", error_member(problem), wire::json_string(request_id))};
}

std::string anthropic_error_event(const wire::Problem& problem) {
  return fmt::format("event: error\ndata: {{{}}}\n\n", error_member(problem));
}

// The SDKs would drop an engine's error event that has no name, and take the stream for a success.
class ErrorNamer final : public ReplyEditor {
 public:
  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    const bool had_failed = std::exchange(failed_, seen.saw_error());
    if (had_failed || !failed_ || wire::contains(piece, "event: error") || wire::contains(piece, "event:error"))
      return piece;
    amended_ = piece;
    amended_ += anthropic_error_event(stream_failure(piece));
    return amended_;
  }

 private:
  std::string amended_;
  bool failed_ = false;
};

class AnthropicCall final : public Call {
 public:
  AnthropicCall(const Context& context, Route route)
      : Call(context, route,
             {.error_reply = anthropic_error_reply,
              .error_event = anthropic_error_event,
              .request_id_field = "request-id"}) {}

  void edit(const pool::Pool& pool, prompt::EditedBody& body) override {
    const config::Pool* settings = context_.snapshot.settings_of(pool);
    if (settings != nullptr && settings->remove_billing_block)
      body.edit(prompt::splice_to_remove_billing_block(body.text()));
  }

  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& /*reply*/, const pool::Lease* /*lease*/) override {
    return std::make_unique<ErrorNamer>();
  }
};

constexpr auto message_end_types = std::to_array<std::string_view>({"message_stop"});
constexpr wire::StreamEnd message_end{"message_stop", message_end_types};

}  // namespace

constinit const Route messages_route{"messages", prompt::Api::messages, &message_end};

std::unique_ptr<Call> anthropic_call(const Call::Context& context) {
  std::string_view rest = bare_path(context.request);
  const bool is_messages = take_segment(rest) == "messages";
  if (!is_messages && !context.request.fields.find("anthropic-version")) return nullptr;
  Route route;
  if (is_messages && context.request.method == "POST" && rest.empty()) route = messages_route;
  if (is_messages && rest == "/count_tokens") route = count_tokens_route;
  return std::make_unique<AnthropicCall>(context, route);
}

}  // namespace warmroute::apis
