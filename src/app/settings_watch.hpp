#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/time.hpp"

namespace warmroute::app {

// Notices that a path leads to other contents. It looks at where the path leads each time, so a file may be written,
// renamed into place or swapped behind links, on any file system. Pipes and devices never change.
class SettingsWatch {
 public:
  explicit SettingsWatch(std::string path);

  // Whether the file differs from the one last read, and has been left alone for long enough to be whole.
  bool has_settled_change();
  // Call it just before the file is read.
  void mark_read();
  [[nodiscard]] bool changed_since_read() const { return stamp() != read_; }
  [[nodiscard]] bool can_be_read_again() const { return !is_stream_; }

 private:
  using Stamp = std::array<std::int64_t, 5>;
  [[nodiscard]] Stamp stamp() const;

  std::string path_;
  bool is_stream_;
  Stamp read_;
  Stamp seen_;
  Time seen_since_;
};

}  // namespace warmroute::app
