#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/hash.hpp"
#include "base/usage.hpp"

namespace warmroute::wire {

class ReplyScanner;
struct ReplyValue;
enum class ReplyCount : std::uint8_t;

// How an API's streams close.
struct StreamEnd {
  std::string_view word;                      // is in the closing event, and in few others
  std::span<const std::string_view> types{};  // the closing events' "type", where that is not `data: [DONE]`
  bool is_flag = false;                       // the closing event has a true "stop" or "done" instead
  bool in_lines = false;                      // each event is a line of JSON, and not a server-sent event
};

inline constexpr StreamEnd done_marker{"[DONE]"};
inline constexpr StreamEnd stop_flag{.word = "true", .is_flag = true};
inline constexpr StreamEnd done_line{.word = "true", .is_flag = true, .in_lines = true};

// Learns what routing needs from one reply as it passes by. Feed it either events or a plain body.
class ReplyReader {
 public:
  explicit ReplyReader(const StreamEnd& end = done_marker);
  ReplyReader(ReplyReader&&) noexcept;
  ReplyReader& operator=(ReplyReader&&) noexcept;
  ~ReplyReader();

  // Whole events only: see complete_events_end.
  void read_events(std::string_view complete_events);

  // The same for whole lines of JSON.
  void read_lines(std::string_view complete_lines);

  // A JSON body, in pieces cut anywhere.
  void read_body(std::string_view piece);

  // An event had generated output or a finish reason, so the prefill is over. A role alone can come sooner.
  [[nodiscard]] bool saw_token() const { return output_events_ > 0; }

  // Something came that a client could miss: more than a role, an API's opening events and a plain stop.
  [[nodiscard]] bool saw_content() const { return saw_content_; }
  // An event reported a failure, under a status that had already said 200.
  [[nodiscard]] bool saw_error() const { return saw_error_ && !body_scanner_; }
  // The status that goes with a failure in an event or a body, or with a finish reason of "error". 0 for none.
  [[nodiscard]] unsigned error_status() const;
  // Of a whole reply: it has nothing but brackets and white space.
  [[nodiscard]] bool is_blank() const { return !saw_data_; }
  // Of a whole reply to a request for text: none was generated.
  [[nodiscard]] bool generated_nothing() const;
  // Its events are of no API that we know, so only HTTP can say where they end.
  [[nodiscard]] bool is_foreign() const { return saw_data_ && !saw_choices_ && !saw_known_type_; }

  // The stream's closing event.
  [[nodiscard]] bool saw_end() const { return saw_end_; }

  // A choice has had its finish reason.
  [[nodiscard]] bool saw_finish() const { return saw_finish_; }

  [[nodiscard]] Usage usage() const;

  // The hash of the reply's id, or 0 until that has come.
  [[nodiscard]] Hash id() const { return id_; }

 private:
  static constexpr std::size_t count_kinds = 10;

  [[nodiscard]] bool is_flowing() const { return saw_content_ && saw_token(); }
  [[nodiscard]] bool may_tell_more(std::string_view events) const;
  void read_event(std::string_view data);
  struct Shape;
  void read_value(const ReplyValue& value, Shape& shape);
  void read_finish_reasons(std::string_view events);
  void read_count(const ReplyValue& value);
  void note_shape_of_own_api(const ReplyValue& value, Shape& shape);
  [[nodiscard]] std::optional<std::uint32_t> get(ReplyCount count) const;

  const StreamEnd* end_;
  Hash id_ = 0;
  std::unique_ptr<ReplyScanner> body_scanner_;  // a stream needs none between events
  std::array<std::uint32_t, count_kinds> counts_{};
  std::uint32_t output_events_ = 0;  // after the first, any event that tells nothing new is taken for one
  std::uint16_t known_counts_ = 0;   // a bit each
  std::uint16_t error_code_ = 0;
  std::uint8_t bare_events_ = 0;  // with a choice that has nothing that we know
  bool saw_data_ : 1 = false;
  bool saw_choices_ : 1 = false;
  bool saw_known_type_ : 1 = false;
  bool saw_content_ : 1 = false;
  bool finished_in_error_ : 1 = false;
  bool saw_error_ : 1 = false;
  bool saw_end_ : 1 = false;
  bool saw_finish_ : 1 = false;
  bool streams_batch_ : 1 = false;  // with counts for each answer, in any order
};

// Of a reply with embeddings or ranks.
bool has_no_results(std::string_view body);

}  // namespace warmroute::wire
