#include "wire/usage_filter.hpp"

#include "wire/reply_scanner.hpp"
#include "wire/sse.hpp"

namespace warmroute::wire {
namespace {

bool holds_only_usage(std::string_view data) {
  if (!contains(data, "_tokens\"")) return false;
  bool has_usage = false;
  for (ReplyScanner scanner; const auto value = scanner.next(data);) {
    const Key key = value->path[0];
    const bool is_object = value->kind == ReplyScanner::Kind::object;
    if ((key == Key::choices && is_object) || (key == Key::error && value->text != "null")) return false;
    has_usage = has_usage || (key == Key::usage && is_object);
  }
  return has_usage;
}

bool is_finish(std::string_view data) { return contains(data, R"("finish_reason":")"); }

// The whole member, which holds only numbers; empty if there is none.
std::string_view timings_in(std::string_view data) {
  constexpr std::string_view opening = R"("timings":{)";
  const std::size_t start = data.find(opening);
  if (start == std::string_view::npos) return {};
  const std::size_t end = data.find_first_of("{}\n", start + opening.size());
  return end != std::string_view::npos && data[end] == '}' ? data.substr(start, end + 1 - start) : std::string_view();
}

// The whole member; empty if there is none, or its value is no string.
std::string_view system_fingerprint_in(std::string_view data) {
  constexpr std::string_view opening = R"("system_fingerprint":")";
  const std::size_t start = data.find(opening);
  if (start == std::string_view::npos) return {};
  for (std::size_t at = start + opening.size(); at < data.size() && data[at] != '\n'; ++at) {
    if (data[at] == '"') return data.substr(start, at + 1 - start);
    if (data[at] == '\\') ++at;
  }
  return {};
}

void append_member(std::string& event, std::string_view member) {
  const std::string_view key = member.substr(0, member.find(':'));
  const std::size_t end = event.rfind('}');
  if (member.empty() || end == std::string::npos || contains(event, key)) return;
  event.insert(end, std::string(",").append(member));
}

// Asked for usage, Ollama ends each event of a completion with zeros.
void append_without_zero_usage(std::string& events, std::string_view event, std::string_view data) {
  constexpr std::string_view ending = R"(,"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0}})";
  const std::size_t start = data.ends_with(ending) ? event.rfind(ending) : std::string_view::npos;
  events.append(event.substr(0, start));
  if (start != std::string_view::npos) events.append(event.substr(start + ending.size() - 1));
}

}  // namespace

std::string_view UsageFilter::pass(std::string_view complete_events, bool last) {
  passed_.clear();
  while (!complete_events.empty()) take(take_event(complete_events));
  if (last) release();
  return passed_;
}

void UsageFilter::take(std::string_view event) {
  EventData reader(event);
  const std::string_view data = reader.next().value_or("");
  if (holds_only_usage(data)) {
    append_member(finish_event_, system_fingerprint_in(data));
    append_member(finish_event_, timings_in(data));
    release();
    return;
  }
  release();
  append_without_zero_usage(is_finish(data) ? finish_event_ : passed_, event, data);
}

void UsageFilter::release() {
  passed_.append(finish_event_);
  finish_event_.clear();
}

}  // namespace warmroute::wire
