#include "traffic/chat.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include "wire/json_text.hpp"
#include "wire/sse.hpp"

namespace warmroute::traffic {

Chat::Chat(std::string_view model, const sim::Session& session) : opening_(R"({"model":)") {
  wire::append_json_string(opening_, model);
  opening_ += R"(,"messages":[)";
  std::string preamble;
  for (const sim::Segment& segment : session.preamble) {
    preamble.append(preamble.empty() ? "" : " ").append(sim::text_of(segment));
  }
  if (!preamble.empty()) add_message("system", preamble);
}

std::string Chat::ask(const sim::Turn& turn) {
  add_message("user", sim::text_of(turn.input));
  return fmt::format(R"({}],"max_tokens":{},"stream":true,"stream_options":{{"include_usage":true}}}})", opening_,
                     turn.output.tokens);
}

void Chat::add_message(std::string_view role, std::string_view text) {
  if (opening_.back() != '[') opening_ += ',';
  opening_.append(R"({"role":")").append(role).append(R"(","content":)");
  wire::append_json_string(opening_, text);
  opening_ += '}';
}

void append_answer(std::string& answer, std::string_view complete_events) {
  thread_local simdjson::dom::parser parser;
  for (wire::EventData events(complete_events); const auto data = events.next();) {
    std::string_view text;
    const auto content = parser.parse(data->data(), data->size()).at_pointer("/choices/0/delta/content");
    if (content.get(text) == simdjson::SUCCESS) answer += text;
  }
}

}  // namespace warmroute::traffic
