#pragma once

#include <array>
#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace warmroute::sim {

// A JSON Lines file, one line in memory at a time. Blank lines and byte order marks are skipped. A line of
// nginx's log comes as an object with its `body`.
class TraceLines {
 public:
  static constexpr std::size_t padding_bytes = 64;

  explicit TraceLines(const std::string& path, std::size_t line_bytes_max = std::size_t{256} << 20U)
      : file_(path, std::ios::binary), line_bytes_max_(line_bytes_max) {}

  [[nodiscard]] bool is_open() const { return file_.is_open(); }
  // After any other error, `next` goes on with the following line.
  [[nodiscard]] bool is_unreadable() const { return unreadable_; }

  // Empty at the end. Valid until the next call, and followed by `padding_bytes` that can be read.
  Result<std::string_view> next();

  // Makes the line at this offset the next. Line numbers mean nothing afterwards.
  void seek(std::uint64_t offset);

  // What the user should know of the lines so far, or nothing.
  [[nodiscard]] std::string note() const;

  // Of the line that `next` gave.
  [[nodiscard]] std::size_t number() const { return number_; }
  [[nodiscard]] std::uint64_t offset() const { return offset_; }
  [[nodiscard]] bool lacks_newline() const { return file_.eof(); }

 private:
  Result<> read_line();

  std::ifstream file_;
  std::size_t line_bytes_max_;
  bool unreadable_ = false;
  std::array<char, 16384> piece_{};
  std::string line_;
  std::size_t number_ = 0;
  std::size_t lost_bodies_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t next_offset_ = 0;
};

}  // namespace warmroute::sim
