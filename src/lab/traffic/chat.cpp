#include "lab/traffic/chat.hpp"

#include <fmt/format.h>

#include "wire/json_text.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::traffic {
namespace {

constexpr std::string_view stream_with_usage = R"("stream":true,"stream_options":{"include_usage":true})";

using wire::json_string;
using wire::JsonObject;

std::string joined_text(const std::vector<sim::Segment>& segments) {
  std::string text;
  for (const sim::Segment& segment : segments) text.append(text.empty() ? "" : " ").append(sim::text_of(segment));
  return text;
}

}  // namespace

Chat::Chat(const Target& target, const sim::Session& session) : target_(target) {
  if (!session.preamble.empty()) add_message("system", joined_text(session.preamble));
}

Request Chat::ask(const sim::Turn& turn) {
  if (!turn.prompt.empty()) history_.clear();
  add_message("user", turn.prompt.empty() ? sim::text_of(turn.input) : joined_text(turn.prompt));
  const bool chat = target_.api == Api::chat;
  std::string body = R"({"model":)" + json_string(target_.model) + (chat ? R"(,"messages":[)" : R"(,"prompt":")");
  const std::string closing = fmt::format(R"({},"max_tokens":{},{}{}}})", chat ? ']' : '"', turn.output.tokens,
                                          target_.ignore_eos ? R"("ignore_eos":true,)" : "", stream_with_usage);
  body.reserve(body.size() + history_.size() + closing.size());
  body.append(history_).append(closing);
  return {.api = target_.api, .body = std::move(body)};
}

void Chat::add_answer(std::string_view text) {
  const std::string json = json_string(text);
  add_message("assistant", std::string_view(json).substr(1, json.size() - 2));
}

void Chat::add_message(std::string_view role, std::string_view text) {
  if (target_.api == Api::completions) {
    history_.append(history_.empty() || text.starts_with(' ') ? "" : " ").append(text);
    return;
  }
  if (!history_.empty()) history_ += ',';
  history_.append(R"({"role":")").append(role).append(R"(","content":")").append(text).append(R"("})");
}

Result<Request> logged_request(std::string_view line, std::string_view model) {
  const JsonObject whole(line);
  if (!whole) return Error{"the log changed after it was read"};
  const JsonObject inner(whole["body"]);
  const JsonObject& body = inner ? inner : whole;
  Request request{.api = body["prompt"].is_set() ? Api::completions : Api::responses, .body = "{"};
  if (body["messages"].is_set()) request.api = body["system"].is_set() ? Api::messages : Api::chat;
  if (!model.empty()) request.body += R"("model":)" + json_string(model) + ',';
  for (const auto& [key, value] : body) {
    const bool replaced = key == "stream" || key == "stream_options" || (key == "model" && !model.empty());
    const bool is_schedule = key == "timestamp" || key == "delay";
    if (!replaced && !is_schedule) request.body.append(json_string(key) + ':').append(value.json) += ',';
  }
  const bool must_ask_for_usage = request.api == Api::chat || request.api == Api::completions;
  request.body.append(must_ask_for_usage ? stream_with_usage : R"("stream":true)") += '}';
  return request;
}

void append_answer(std::string& answer, std::string_view complete_events, Api api) {
  for (wire::EventData events(complete_events); const auto data = events.next();) {
    const JsonObject event(*data);
    const JsonObject choice(event["choices"].first_item());
    answer += (api == Api::chat ? JsonObject(choice["delta"])["content"] : choice["text"]).text().value_or("");
  }
}

}  // namespace warmroute::traffic
