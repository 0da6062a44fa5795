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

bool is_textless_finish(std::string_view data) {
  return contains(data, R"("delta":{})") && contains(data, R"("finish_reason":")") && !contains(data, R"("timings")");
}

// The whole member, which holds only numbers; empty if there is none.
std::string_view timings_in(std::string_view data) {
  constexpr std::string_view opening = R"("timings":{)";
  const std::size_t start = data.find(opening);
  if (start == std::string_view::npos) return {};
  const std::size_t end = data.find_first_of("{}\n", start + opening.size());
  return end != std::string_view::npos && data[end] == '}' ? data.substr(start, end + 1 - start) : std::string_view();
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
    if (const auto timings = timings_in(data); !timings.empty() && !finish_event_.empty()) {
      finish_event_.insert(finish_event_.rfind('}'), std::string(",").append(timings));
    }
    release();
    return;
  }
  release();
  (is_textless_finish(data) ? finish_event_ : passed_).append(event);
}

void UsageFilter::release() {
  passed_.append(finish_event_);
  finish_event_.clear();
}

}  // namespace warmroute::wire
