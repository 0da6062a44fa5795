#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace warmroute::wire {

// The length of the leading part of a server-sent event stream that ends with an event's blank line; 0 if none does.
// Lines may end in LF, CRLF or CR.
std::size_t complete_events_end(std::string_view bytes);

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
