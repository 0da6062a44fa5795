#include "traffic/chat.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include "wire/json_text.hpp"
#include "wire/sse.hpp"

namespace warmroute::traffic {
namespace {

constexpr std::string_view stream_with_usage = R"("stream":true,"stream_options":{"include_usage":true})";

std::string json_string(std::string_view text) {
  std::string json;
  wire::append_json_string(json, text);
  return json;
}

std::string joined_text(const std::vector<sim::Segment>& segments) {
  std::string text;
  for (const sim::Segment& segment : segments) text.append(text.empty() ? "" : " ").append(sim::text_of(segment));
  return text;
}

simdjson::simdjson_result<simdjson::dom::element> parse(std::string_view json) {
  thread_local simdjson::dom::parser parser;
  return parser.parse(json.data(), json.size());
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
  simdjson::dom::object members;
  if (parse(line).get(members) != simdjson::SUCCESS) return Error{"the log changed after it was read"};
  if (simdjson::dom::object inner; members["body"].get(inner) == simdjson::SUCCESS) members = inner;
  Request request{.api = Api::completions, .body = "{"};
  if (!model.empty()) request.body += R"("model":)" + json_string(model) + ',';
  for (const auto [key, value] : members) {
    if (key == "messages" && !value.is_null()) request.api = Api::chat;
    const bool replaced = key == "stream" || key == "stream_options" || (key == "model" && !model.empty());
    const bool is_schedule = key == "timestamp" || key == "delay";
    if (!replaced && !is_schedule) request.body += json_string(key) + ':' + simdjson::minify(value) + ',';
  }
  request.body.append(stream_with_usage) += '}';
  return request;
}

void append_answer(std::string& answer, std::string_view complete_events, Api api) {
  const std::string_view pointer = api == Api::chat ? "/choices/0/delta/content" : "/choices/0/text";
  for (wire::EventData events(complete_events); const auto data = events.next();) {
    std::string_view text;
    if (parse(*data).at_pointer(pointer).get(text) == simdjson::SUCCESS) answer += text;
  }
}

}  // namespace warmroute::traffic
