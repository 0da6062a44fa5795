#pragma once

#include <functional>
#include <unordered_map>

#include "lab/sim/trace_formats.hpp"

namespace warmroute::sim {

// AIPerf's Mooncake files give a session's later lines only what each turn adds. Others give whole prompts under the
// same keys. This keeps the lines until all of them have shown which it is.
class SessionTurns {
 public:
  struct Line {
    TraceEntry entry;
    std::uint64_t offset = 0;
    std::size_t number = 0;
  };

  void add(Line line);
  // An error if the lines leave it open.
  [[nodiscard]] Result<TraceReading::Turns> meaning() const;
  [[nodiscard]] bool has_later_lines() const { return lines_.size() > openings_.size(); }
  // Gives each line with its whole prompt, until `take` returns false.
  void give(TraceReading::Turns turns, const std::function<bool(const Line&)>& take) &&;

 private:
  struct Opening {
    TraceBlock first_block;
    std::uint32_t tokens = 0;
  };

  std::vector<Line> lines_;
  std::unordered_map<std::string, Opening> openings_;  // of each session's last line
  std::size_t repeating_ = 0;                          // later lines that begin as the one before
  std::size_t fresh_ = 0;                              // and those that would have, as whole prompts
};

}  // namespace warmroute::sim
