#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "lab/sim/trace_tree.hpp"

namespace warmroute::sim {

enum class TraceFormat : std::uint8_t { unknown, mooncake, recording, bodies };

// What one line says, in any format. A line without blocks is no request.
struct TraceEntry {
  std::vector<TraceBlock> blocks;
  std::uint32_t input_tokens = 0;
  std::uint32_t output_tokens = 0;
  std::optional<double> timestamp_ms;
  std::optional<double> delay_ms;
  std::string session;
  bool estimated = false;
  std::uint64_t dropped = 0;  // requests that a recording lacks here
};

// Reads the lines of one file. The first decides the format.
class TraceParser {
 public:
  TraceParser();
  TraceParser(const TraceParser&) = delete;
  TraceParser& operator=(const TraceParser&) = delete;
  ~TraceParser();

  // The line must be padded as TraceLines pads it.
  Result<TraceEntry> parse(std::string_view line);

  [[nodiscard]] TraceFormat format() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::sim
