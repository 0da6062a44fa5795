#include "wire/sse.hpp"

#include <algorithm>
#include <functional>

namespace warmroute::wire {
namespace {

constexpr bool ends_line(char c) { return c == '\n' || c == '\r'; }

std::string_view take_line(std::string_view& rest) {
  const std::string_view line(rest.begin(), std::ranges::find_if(rest, ends_line));
  rest.remove_prefix(line.size());
  rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
  return line;
}

std::optional<std::string_view> data_of(std::string_view line) {
  if (line == "data") return std::string_view{};
  if (!line.starts_with("data:")) return std::nullopt;
  return line.substr(line.starts_with("data: ") ? 6 : 5);
}

}  // namespace

std::size_t complete_events_end(std::string_view bytes) {
  // In a stream of CRLFs the last LF is on its way, and a client that looks for it would wait for the next event.
  if (bytes.ends_with("\r\n\r")) bytes.remove_suffix(1);
  for (std::size_t end = bytes.size(); end >= 2; --end) {
    if (!ends_line(bytes[end - 1]) || !ends_line(bytes[end - 2])) continue;
    const bool one_line_end = bytes[end - 2] == '\r' && bytes[end - 1] == '\n';
    if (!one_line_end || (end >= 3 && ends_line(bytes[end - 3]))) return end;
  }
  return 0;
}

std::string_view take_event(std::string_view& bytes) {
  const std::string_view all = bytes;
  for (bool blank = false; !blank;) blank = take_line(bytes).empty();
  return all.substr(0, all.size() - bytes.size());
}

std::string_view data_in_place(std::string_view event) {
  EventData reader(event);
  const std::string_view data = reader.next().value_or("");
  const bool lies_within =
      std::less_equal()(event.data(), data.data()) && std::less()(data.data(), event.data() + event.size());
  return lies_within ? data : std::string_view();
}

std::string with_data(std::string_view event, std::string_view data, std::string_view other) {
  return std::string(event).replace(static_cast<std::size_t>(data.data() - event.data()), data.size(), other);
}

std::uint32_t count_data_lines(std::string_view complete_events) {
  std::uint32_t count = 0;
  for (std::size_t at = 0; at < complete_events.size(); at = complete_events.find_first_not_of("\r\n", at)) {
    if (complete_events.substr(at).starts_with("data:")) ++count;
    at = complete_events.find('\n', at);
  }
  return count;
}

std::optional<std::string_view> EventData::next() {
  std::optional<std::string_view> data;
  while (!rest_.empty()) {
    const std::string_view line = take_line(rest_);
    if (line.empty() && data) return data;
    const auto more = data_of(line);
    if (!more) continue;
    if (!data) {
      data = more;
      joined_.clear();
      continue;
    }
    if (joined_.empty()) joined_ = *data;
    data = joined_.append("\n").append(*more);
  }
  return std::nullopt;
}

}  // namespace warmroute::wire
