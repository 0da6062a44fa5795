// SageMaker Runtime: InvokeEndpoint, InvokeEndpointWithResponseStream, and the OpenAI routes of an endpoint.

#include <utility>

#include "base/percent.hpp"
#include "proxy/apis/apis.hpp"
#include "proxy/apis/endpoint.hpp"
#include "proxy/fields.hpp"
#include "wire/event_stream.hpp"
#include "wire/sagemaker_errors.hpp"

namespace warmroute::proxy {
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

class InvokeCall : public EndpointCall {
 public:
  InvokeCall(const Context& context, Destination destination)
      : EndpointCall(context, std::move(destination), "/invocations") {}

  void read_route(prompt::Reader& reader, std::string_view body) override {
    if (std::exchange(routed_, true)) return;
    const auto [route, path] = route_and_path(reader.guess_api(body));
    net::Head& head = engine_request();
    head.target = path;
    if (route.api != Api::bytes && !head.fields.find("content-type"))
      head.fields.add("Content-Type", "application/json");
    reroute(route);
  }

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    read_route(reader, body);
    return EndpointCall::fingerprint(reader, body);
  }

  // SageMaker counts the body's bytes here, and characters of text only on its OpenAI routes.
  Hash head_hash(prompt::Reader& /*reader*/, std::string_view body, std::uint32_t length) override {
    return with_prefix_aware_id(hash_bytes(body.substr(0, length)));
  }

  [[nodiscard]] bool reads_reply() const override { return true; }
  [[nodiscard]] bool wraps_errors() const override { return true; }
  [[nodiscard]] std::string_view request_id_field() const override { return "x-amzn-RequestId"; }

  [[nodiscard]] ErrorReply error_reply(const wire::Problem& problem, std::string_view /*request_id*/) const override {
    auto error = wire::sagemaker_error(problem);
    ErrorReply reply{.status = error.status, .body = std::move(error.body)};
    net::append_field(reply.fields, "x-amzn-ErrorType", error.type);
    append_variant(reply.fields);
    return reply;
  }

 private:
  bool routed_ = false;
};

class InvokeStreamCall : public InvokeCall {
 public:
  // The client's own Accept is for the event stream, and the model's has another name.
  InvokeStreamCall(const Context& context, Destination destination) : InvokeCall(context, std::move(destination)) {
    const net::Fields& given = context.request.fields;
    net::Fields& fields = engine_request().fields;
    fields.clear();
    for (std::size_t index = 0; index < given.size(); ++index) {
      const auto field = given[index];
      if (net::equals_ignoring_case(field.name, "accept")) continue;
      fields.add(net::equals_ignoring_case(field.name, "x-amzn-sagemaker-accept") ? "Accept" : field.name, field.value);
    }
  }

  [[nodiscard]] bool reframes() const override { return true; }

  void replied(const net::Head& reply, const runtime::Lease& lease) override {
    InvokeCall::replied(reply, lease);
    failed_ = false;
  }

  void append_fields(std::string& lines, const net::Head& reply) const override {
    append_reply_fields(lines, reply, /*except=*/"content-type");
    net::append_field(lines, "Content-Type", "application/vnd.amazon.eventstream");
    if (const auto type = reply.fields.find("content-type"))
      net::append_field(lines, "X-Amzn-SageMaker-Content-Type", *type);
    append_variant(lines);
  }

  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    frames_.clear();
    if (failed_) return {};
    wire::append_payload_parts(frames_, InvokeCall::pass(piece, seen));
    // As mere payload, an engine's error event would raise nothing.
    failed_ = seen.saw_error();
    if (failed_) frames_ += error_event(stream_failure(piece));
    return frames_;
  }

  [[nodiscard]] std::string error_event(const wire::Problem& problem) const override {
    return wire::sagemaker_error_frame(problem);
  }

 private:
  std::string frames_;
  bool failed_ = false;
};

class UnknownOperation : public InvokeCall {
 public:
  using InvokeCall::InvokeCall;

  std::optional<Result<std::string, wire::Problem>> answer() override {
    return wire::Problem{400, "unknown_operation",
                         "Under /endpoints/NAME the gateway serves POST /invocations, POST "
                         "/invocations-response-stream and /openai/v1/."};
  }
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
  if (request.method == "POST" && rest.empty()) {
    if (operation == "invocations") return std::make_unique<InvokeCall>(context, std::move(destination));
    if (operation == "invocations-response-stream")
      return std::make_unique<InvokeStreamCall>(context, std::move(destination));
  }
  return std::make_unique<UnknownOperation>(context, std::move(destination));
}

}  // namespace warmroute::proxy
