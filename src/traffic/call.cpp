#include "traffic/call.hpp"

#include <fmt/format.h>

#include <utility>

#include "traffic/chat.hpp"
#include "wire/reply_reader.hpp"
#include "wire/sse.hpp"

namespace warmroute::traffic {
namespace {

// Gives the failure, or nothing.
net::Task<std::string_view> read_stream(net::MessageReader& reply, Duration patience, bool collect_answer,
                                        CallResult& result) {
  wire::ReplyReader reader;
  std::string pending;
  for (;;) {
    const auto piece = reply.take_body();
    if (!piece) co_return to_string(piece.error());
    pending += *piece;
    const std::string_view events(pending.data(), wire::complete_events_end(pending));
    if (!reader.saw_token()) result.first_token = Clock::now();
    reader.read_events(events);
    if (collect_answer) append_answer(result.answer, events);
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

net::Task<CallResult> call_chat(net::Origin& origin, std::string_view body, Duration patience, bool collect_answer) {
  const net::Origin::Call call{.method = "POST",
                               .target = "/v1/chat/completions",
                               .fields = "Content-Type: application/json\r\n",
                               .body = body,
                               .deadline = Clock::now() + patience};
  CallResult result;
  auto connection = co_await origin.open(call);
  if (!connection) {
    result.failure = to_string(connection.error());
    co_return result;
  }
  net::MessageReader& reply = (*connection)->reply();
  result.replica = reply.head().fields.find("x-warmroute-replica").value_or("");
  if (reply.head().status == 200) {
    result.failure = co_await read_stream(reply, patience, collect_answer, result);
  } else {
    result.failure = fmt::format("status {}", reply.head().status);
  }
  origin.give_back(std::move(*connection), Clock::now());
  co_return result;
}

}  // namespace warmroute::traffic
