// SageMaker Runtime: InvokeEndpoint, InvokeEndpointWithResponseStream, and the OpenAI routes of an endpoint.

#include <utility>

#include "apis/apis.hpp"
#include "apis/endpoint.hpp"
#include "apis/fields.hpp"
#include "base/percent.hpp"
#include "wire/event_stream.hpp"
#include "wire/sagemaker_errors.hpp"

namespace warmroute::apis {
namespace {

using prompt::Api;

// Where a server that is no mere container takes a body of this shape.
std::pair<Route, std::string_view> route_and_path(Api api) {
  switch (api) {
    case Api::chat: return {chat_route, "/v1/chat/completions"};
    case Api::completions: return {completions_route, "/v1/completions"};
    case Api::messages: return {messages_route, "/v1/messages"};
    case Api::responses: return {responses_route, "/v1/responses"};
    case Api::embeddings: return {embeddings_route, "/v1/embeddings"};
    case Api::rerank: return {rerank_route, "/v1/rerank"};
    default: return {Route{"invocations", api}, "/invocations"};
  }
}

ErrorReply sagemaker_error_reply(const wire::Problem& problem, std::string_view /*request_id*/) {
  auto error = wire::sagemaker_error(problem);
  ErrorReply reply{.status = error.status, .body = std::move(error.body)};
  net::append_field(reply.fields, "x-amzn-ErrorType", error.type);
  return reply;
}

// Wraps a reply in AWS's event stream.
class PayloadFramer final : public ReplyEditor {
 public:
  explicit PayloadFramer(std::unique_ptr<ReplyEditor> inner) : inner_(std::move(inner)) {}

  void append_fields(std::string& lines, const net::Head& reply) const override {
    append_reply_fields(lines, reply, /*except=*/"content-type");
    net::append_field(lines, "Content-Type", "application/vnd.amazon.eventstream");
    if (const auto type = reply.fields.find("content-type"))
      net::append_field(lines, "X-Amzn-SageMaker-Content-Type", *type);
  }

  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    frames_.clear();
    if (failed_) return {};
    wire::append_payload_parts(frames_, inner_ ? inner_->pass(piece, seen) : piece);
    // As mere payload, an engine's error event would raise nothing.
    failed_ = seen.saw_error();
    if (failed_) frames_ += wire::sagemaker_error_frame(stream_failure(piece));
    return frames_;
  }

 private:
  std::unique_ptr<ReplyEditor> inner_;
  std::string frames_;
  bool failed_ = false;
};

class InvokeCall final : public EndpointCall {
 public:
  enum class Operation : std::uint8_t { invoke, invoke_with_stream, unknown };

  InvokeCall(const Context& context, Destination destination, Operation operation)
      : EndpointCall(context, std::move(destination), "/invocations"),
        streams_(operation == Operation::invoke_with_stream) {
    static const wire::Problem unknown{400, "unknown_operation",
                                       "Under /endpoints/NAME the gateway serves POST /invocations, POST "
                                       "/invocations-response-stream and /openai/v1/."};
    if (operation == Operation::unknown) refusal_ = &unknown;
    if (streams_) pass_models_accept();
    speak_sagemaker();
  }

  void read_route(prompt::Reader& reader, std::string_view body) override {
    if (std::exchange(routed_, true)) return;
    const auto [route, path] = route_and_path(reader.guess_api(body));
    net::Head& head = engine_request();
    head.target = path;
    if (route.api != Api::bytes && !head.fields.find("content-type"))
      head.fields.add("Content-Type", "application/json");
    reroute(route);
    speak_sagemaker();
  }

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    read_route(reader, body);
    return EndpointCall::fingerprint(reader, body);
  }

  // SageMaker counts the body's bytes here, and characters of text only on its OpenAI routes.
  Hash head_hash(prompt::Reader& /*reader*/, std::string_view body, std::uint32_t length) override {
    return with_prefix_aware_id(hash_bytes(body.substr(0, length)));
  }

  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override {
    auto editor = EndpointCall::edit_reply(reply, lease);
    if (streams_) editor = std::make_unique<PayloadFramer>(std::move(editor));
    return editor;
  }

 private:
  void speak_sagemaker() {
    dialect_ = {.error_reply = sagemaker_error_reply,
                .error_event = streams_ ? wire::sagemaker_error_frame : dialect_.error_event,
                .request_id_field = "x-amzn-RequestId",
                .reads_reply = true,
                .wraps_errors = true,
                .reframes = streams_,
                .sdk_timeout = 60s};
  }

  // The client's own Accept is for the event stream, and the model's has another name.
  void pass_models_accept() {
    const net::Fields& given = context_.request.fields;
    net::Fields& fields = engine_request().fields;
    fields.clear();
    for (std::size_t index = 0; index < given.size(); ++index) {
      const auto field = given[index];
      if (net::equals_ignoring_case(field.name, "accept")) continue;
      fields.add(net::equals_ignoring_case(field.name, "x-amzn-sagemaker-accept") ? "Accept" : field.name, field.value);
    }
  }

  bool streams_;
  bool routed_ = false;
};

}  // namespace

std::unique_ptr<Call> sagemaker_call(const Call::Context& context) {
  const net::Head& request = context.request;
  std::string_view rest = request.path();
  if (take_segment(rest) != "endpoints") return nullptr;
  Destination destination{
      .endpoint = percent_decoded(take_segment(rest)),
      .component = std::string(request.fields.find("x-amzn-sagemaker-inference-component").value_or(""))};
  std::string_view operation = take_segment(rest);
  if (operation == "inference-components") {
    destination.component = percent_decoded(take_segment(rest));
    operation = take_segment(rest);
  }

  if (operation == "openai" && rest.starts_with("/v1/")) {
    return std::make_unique<EndpointCall>(context, std::move(destination),
                                          request.target.substr(request.path().size() - rest.size()));
  }
  using enum InvokeCall::Operation;
  const bool may_invoke = request.method == "POST" && rest.empty();
  auto known = unknown;
  if (may_invoke && operation == "invocations") known = invoke;
  if (may_invoke && operation == "invocations-response-stream") known = invoke_with_stream;
  return std::make_unique<InvokeCall>(context, std::move(destination), known);
}

}  // namespace warmroute::apis
