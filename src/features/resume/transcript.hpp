#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "features/resume/piece.hpp"

namespace warmroute::features {

enum class ResumeMethod : std::uint8_t {
  ids,     // the next replica is given the prompt's and the reply's tokens, and goes on from there
  replay,  // it writes the reply again, and what the client has is compared and left out
};

// What a client has of a stream, over all the replicas that write it. It makes their streams into one.
class Transcript {
 public:
  Transcript(prompt::Api api, ResumeMethod method) : api_(api), method_(method) {}

  // What the client gets for these whole events. Valid until the next call.
  std::string_view pass(std::string_view events, bool last);
  // Passes no more of this replica's stream.
  void stop() { has_stopped_ = true; }
  // Another replica's stream follows.
  void begin_next();
  // No other will.
  void give_up();

  [[nodiscard]] ResumeMethod method() const { return method_; }
  [[nodiscard]] bool can_resume() const { return can_resume_; }
  [[nodiscard]] bool has_stopped() const { return has_stopped_; }
  [[nodiscard]] bool is_empty() const { return !has_begun_; }
  // The engine's last error, which the client has not got.
  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] std::size_t size_bytes() const {
    return ids_.size() + textless_ids_.size() + said_.size() + ending_.size();
  }

  // These four are for the method `ids`.
  [[nodiscard]] std::string ids_json() const { return '[' + ids_ + ']'; }
  [[nodiscard]] std::uint32_t output_tokens() const { return output_tokens_; }
  // Whether its last text came from one token of plain content, so that the engine has held none of that back.
  [[nodiscard]] bool ends_plainly() const { return output_tokens_ == 0 || (last_tokens_ == 1 && !has_reasoned_); }
  // With its escapes.
  [[nodiscard]] const std::string& last_text() const { return last_text_; }
  [[nodiscard]] std::string last_ids_json() const;

 private:
  void take(std::string_view event);
  void take_error(std::string_view event, std::string_view data);
  bool follows_ids(const Piece& piece, std::string_view data);
  bool follows_text(const Piece& piece, std::size_t& known_bytes);
  void note_ids(const Piece& piece, std::string_view data);
  [[nodiscard]] std::string amended(std::string_view data, const Piece& piece, std::size_t known_bytes) const;
  void break_off();

  prompt::Api api_;
  ResumeMethod method_;
  bool can_resume_ = true;
  bool has_stopped_ = false;
  bool has_begun_ = false;
  bool has_text_ = false;
  bool is_later_stream_ = false;
  std::string opening_;  // the members that name the reply, as JSON
  std::string
      ending_;  // from the finish reason on. It waits for the last event, or a break in between could not be mended.
  std::string error_;
  std::string passed_;
  std::string_view channel_;  // a literal

  std::string ids_;           // of the prompt, and of the reply up to its last text, with commas between
  std::string textless_ids_;  // after that: half a character, say. The next replica writes those again.
  std::string last_text_;
  std::uint32_t output_tokens_ = 0;
  std::uint32_t last_tokens_ = 0;
  std::uint32_t reasoning_tokens_ = 0;
  std::uint32_t given_tokens_ = 0;  // of the output, those that this replica was given as prompt
  std::uint32_t given_reasoning_tokens_ = 0;
  bool has_reasoned_ = false;
  bool is_joined_ = true;     // this replica has been seen to have those ids
  bool has_own_text_ = true;  // and to go on as the last one would have

  std::string said_;  // the text, and a mark for each frame and change of channel
  std::size_t compared_bytes_ = 0;
};

}  // namespace warmroute::features
