// OpenAI's Responses API, whose responses and conversations are stored on the replica that made them.

#include <fmt/core.h>

#include <algorithm>

#include "apis/apis.hpp"
#include "apis/stored.hpp"
#include "base/percent.hpp"
#include "wire/json_text.hpp"

namespace warmroute::apis {
namespace {

// The flat members are the API's; the SDKs raise only on the nested one.
std::string responses_error_event(const wire::Problem& problem) {
  return fmt::format("event: error\ndata: {{\"type\":\"error\",\"code\":{},\"message\":{},\"param\":null,{}\n\n",
                     wire::json_string(problem.code), wire::json_string(problem.message),
                     wire::openai_error_body(problem).substr(1));
}

class ResponsesCall final : public StoredCall {
 public:
  // `named` is the hash of an id in the path, or 0.
  ResponsesCall(const Context& context, Route route, Hash named)
      : StoredCall(context, route, {.error_event = responses_error_event, .reads_reply = true},
                   {.thing = "response or conversation", .remedy = "Send the whole conversation as input"}) {
    named_ = named;
  }

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    Fingerprint prompt = Call::fingerprint(reader, body);
    if (route().name == count_tokens_route.name) named_ = reader.read(prompt::Api::responses, body).continues;
    if (prompt.continues != 0) named_ = prompt.continues;
    return prompt;
  }
};

constexpr auto response_end_types =
    std::to_array<std::string_view>({"response.completed", "response.incomplete", "response.failed"});
constexpr wire::StreamEnd response_end{R"("response":)", response_end_types};

}  // namespace

constinit const Route responses_route{"responses", prompt::Api::responses, &response_end};

std::unique_ptr<Call> responses_call(const Call::Context& context) {
  std::string_view rest = bare_path(context.request);
  const std::string_view kind = take_segment(rest);
  if (kind != "responses" && kind != "conversations") return nullptr;
  const std::string_view id = take_segment(rest);
  const bool posts = context.request.method == "POST";
  if (posts && id == "input_tokens") return std::make_unique<ResponsesCall>(context, count_tokens_route, 0);
  if (posts && kind == "responses" && (id.empty() || id == "compact"))
    return std::make_unique<ResponsesCall>(context, responses_route, 0);
  return std::make_unique<ResponsesCall>(context, stored_route, id.empty() ? 0 : hash_bytes(percent_decoded(id)));
}

}  // namespace warmroute::apis
