#pragma once

#include <cstdint>

namespace warmroute::sim {

// The defaults resemble a 32B model on two H100s.
struct EngineSettings {
  std::uint64_t cache_tokens = 768'000;
  std::uint32_t page_tokens = 16;
  bool evicts_whole_runs = false;  // as SGLang frees a node of its tree, however little room it needs
  std::uint32_t step_tokens_max = 8192;
  std::uint32_t sequences_max = 256;
  double speed = 1;  // divides every step's time

  // A step's time is the sum of these five.
  double step_seconds = 8e-3;
  double token_seconds = 50e-6;        // for each token prefilled or decoded
  double attention_seconds = 1.75e-9;  // for each token prefilled, times its position
  double kv_read_seconds = 20e-9;      // for each token of context that decoding reads
  double load_seconds = 5e-6;          // for each token loaded from a slower tier

  // KV from another replica comes between steps, and delays only its own request.
  double transfer_setup_seconds = 5e-3;
  double transfer_seconds = 5e-6;  // for each token

  [[nodiscard]] double seconds_to_receive(std::uint32_t tokens) const {
    return (transfer_setup_seconds + (tokens * transfer_seconds)) / speed;
  }
};

}  // namespace warmroute::sim
