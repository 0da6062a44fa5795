#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace warmroute::wire {

// The length of the leading part of a server-sent event stream that ends with an event's blank line; 0 if none does.
// Lines may end in LF, CRLF or CR.
std::size_t complete_events_end(std::string_view bytes);

// Removes the first event, with its blank line, from `bytes` and returns it. Without a blank line that is all of them.
std::string_view take_event(std::string_view& bytes);

// The data of one event, as a part of it. Empty unless that is on exactly one line.
std::string_view data_in_place(std::string_view event);
// The event with other data in the place of that.
std::string with_data(std::string_view event, std::string_view data, std::string_view other);

// The number of events that have data, taking each to have one line of it. It does not read the events.
std::uint32_t count_data_lines(std::string_view complete_events);

// Much faster than string_view::find, which stops at every match of the first byte.
inline bool contains(std::string_view text, std::string_view word) {
  return !text.empty() && memmem(text.data(), text.size(), word.data(), word.size()) != nullptr;
}

// Walks the data of complete events, passing over comments and events that have none:
//   for (EventData events(bytes); auto data = events.next();) ...
class EventData {
 public:
  explicit EventData(std::string_view complete_events) : rest_(complete_events) {}

  // Valid until the next call. An event's several data lines are joined with LF.
  std::optional<std::string_view> next();

 private:
  std::string_view rest_;
  std::string joined_;
};

}  // namespace warmroute::wire
