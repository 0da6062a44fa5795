#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "lab/sim/trace_reading.hpp"
#include "lab/sim/trace_tree.hpp"

namespace warmroute::sim {

enum class TraceFormat : std::uint8_t { unknown, mooncake, bailian, azure, recording, bodies };

inline constexpr std::uint32_t mooncake_block_tokens = 512;

// What one line says, in any format. A line without blocks is no request.
struct TraceEntry {
  std::vector<TraceBlock> blocks;
  std::uint32_t input_tokens = 0;
  std::uint32_t output_tokens = 0;
  std::optional<double> timestamp_ms;
  std::optional<double> delay_ms;
  std::string session;
  bool estimated = false;
  bool is_skipped = false;    // a request that cannot be simulated
  bool lacks_ids = false;     // so it shares nothing
  std::uint64_t dropped = 0;  // requests that a recording lacks here
};

// Reads the lines of one file. The first decides the format.
class TraceParser {
 public:
  explicit TraceParser(TraceReading::Times times = TraceReading::Times::automatic);
  TraceParser(const TraceParser&) = delete;
  TraceParser& operator=(const TraceParser&) = delete;
  ~TraceParser();

  // The line must be padded as TraceLines pads it.
  Result<TraceEntry> parse(std::string_view line);

  [[nodiscard]] TraceFormat format() const;
  // Whether it has taken numbers for Unix time in seconds, unasked.
  [[nodiscard]] bool has_guessed_seconds() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::sim
