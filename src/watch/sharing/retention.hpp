#pragma once

#include <cstddef>
#include <deque>
#include <string>

namespace warmroute::watch {

// Finds where to cut a stream so that it keeps a number of bytes. Redis itself can only count entries.
class Retention {
 public:
  // Is told of every entry, in order.
  void note(const std::string& id, std::size_t bytes, std::size_t bytes_max) {
    if (spans_.empty() || spans_.back().bytes >= span_bytes) spans_.push_back({.first_id = id});
    spans_.back().bytes += bytes + entry_overhead_bytes;
    bytes_ += bytes + entry_overhead_bytes;
    for (; bytes_ > bytes_max && spans_.size() > 1; spans_.pop_front()) bytes_ -= spans_.front().bytes;
  }

  [[nodiscard]] std::string oldest_kept() const { return spans_.empty() ? "0" : spans_.front().first_id; }

 private:
  static constexpr std::size_t span_bytes = std::size_t{64} << 10U;
  static constexpr std::size_t entry_overhead_bytes = 48;

  struct Span {
    std::string first_id;
    std::size_t bytes = 0;
  };

  std::deque<Span> spans_;
  std::size_t bytes_ = 0;
};

}  // namespace warmroute::watch
