#include "lab/traffic/call.hpp"

#include <fmt/format.h>

#include <utility>

#include "lab/traffic/chat.hpp"
#include "wire/model_list.hpp"
#include "wire/reply_reader.hpp"
#include "wire/sse.hpp"

namespace warmroute::traffic {
namespace {

constexpr Duration model_list_patience = 10s;

// In the order of Api.
constexpr std::array<std::string_view, 4> api_paths{"/v1/chat/completions", "/v1/completions", "/v1/responses",
                                                    "/v1/messages"};
constexpr std::array<std::string_view, 3> last_typed_events{"response.completed", "response.incomplete",
                                                            "message_stop"};
constexpr wire::StreamEnd typed_end{R"("type")", last_typed_events};

std::string fields_for(const Target& target) {
  std::string fields = "Content-Type: application/json\r\n";
  if (!target.api_key.empty()) net::append_field(fields, "Authorization", "Bearer " + target.api_key);
  return fields;
}

// Gives the failure, or nothing.
Task<std::string_view> read_stream(net::MessageReader& reply, Duration patience, Api api, bool collect_answer,
                                   CallResult& result) {
  wire::ReplyReader reader(api == Api::chat || api == Api::completions ? wire::done_marker : typed_end);
  std::string pending;
  for (;;) {
    const auto piece = reply.take_body();
    if (!piece) co_return to_string(piece.error());
    pending += *piece;
    const std::string_view events(pending.data(), wire::complete_events_end(pending));
    if (!reader.saw_token()) result.first_token = Clock::now();
    reader.read_events(events);
    if (collect_answer) append_answer(result.answer, events, api);
    pending.erase(0, events.size());
    if (reply.done()) break;
    const auto received = co_await reply.receive(Clock::now() + patience);
    if (!received) co_return to_string(received.error());
  }
  result.usage = reader.usage();
  if (reader.saw_error()) co_return "the stream reported an error";
  if (!reader.saw_token() || !reader.saw_end()) co_return "the stream was incomplete";
  co_return "";
}

}  // namespace

Task<CallResult> call(net::Origin& origin, const Target& target, const Request& request, bool collect_answer) {
  const std::string fields = fields_for(target);
  const net::Origin::Fetch call{.method = "POST",
                                .target = api_paths.at(static_cast<std::size_t>(request.api)),
                                .fields = fields,
                                .body = request.body,
                                .deadline = Clock::now() + target.patience};
  CallResult result;
  auto connection = co_await origin.open(call);
  if (!connection) {
    result.failure = to_string(connection.error());
    co_return result;
  }
  net::MessageReader& reply = (*connection)->reply();
  result.replica = reply.head().fields.find("x-warmroute-replica").value_or("");
  if (reply.head().status == 200) {
    result.failure = co_await read_stream(reply, target.patience, request.api, collect_answer, result);
  } else {
    result.failure = fmt::format("status {}", reply.head().status);
  }
  origin.give_back(std::move(*connection), Clock::now());
  co_return result;
}

Task<Result<std::string>> fetch_first_model(net::Origin& origin, const Target& target) {
  const std::string fields = fields_for(target);
  const net::Origin::Fetch call{
      .target = "/v1/models", .fields = fields, .deadline = Clock::now() + model_list_patience};
  const auto reply = co_await origin.fetch(call);
  if (!reply) co_return Error{std::string(to_string(reply.error()))};
  if (reply->status != 200) co_return Error{fmt::format("status {}", reply->status)};
  const auto models = wire::parse_model_list(reply->body);
  if (!models) co_return models.error();
  if (models->empty()) co_return Error{"no model is listed"};
  co_return models->front().id;
}

}  // namespace warmroute::traffic
