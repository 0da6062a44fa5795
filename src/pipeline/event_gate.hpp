#pragma once

#include <string>
#include <string_view>

namespace warmroute::pipeline {

// Lets only whole server-sent events through, so that a stream can be ended with an error event at any moment.
class EventGate {
 public:
  EventGate() = default;
  // With `in_lines`, each line is an event.
  explicit EventGate(bool in_lines) : in_lines_(in_lines) {}

  // What may now go to the client. Valid until the next call, and as long as `piece`.
  std::string_view pass(std::string_view piece);
  // The bytes of an event that has not ended.
  [[nodiscard]] std::string_view held() const { return std::string_view(buffer_).substr(passed_bytes_); }
  // Frees what has been passed. True if there was any.
  bool settle();

 private:
  [[nodiscard]] std::size_t events_end(std::string_view bytes) const;

  std::string buffer_;
  std::size_t passed_bytes_ = 0;
  bool in_lines_ = false;
};

}  // namespace warmroute::pipeline
