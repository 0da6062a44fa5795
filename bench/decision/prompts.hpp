#pragma once

#include <cstdint>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/random.hpp"

namespace warmroute::bench {

// Fingerprints of 32 KB on average, behind one preamble: questions on shared documents, turns of conversations, and
// text that never returns.
class Prompts {
 public:
  static constexpr std::uint32_t block_bytes = 256;

  explicit Prompts(std::size_t conversations);

  // Valid until the next call.
  const Fingerprint& next();

 private:
  struct Conversation {
    Hash id = 0;
    std::uint32_t history_bytes = 0;
  };

  void append(Hash text, std::uint32_t bytes);
  void append_turn(Conversation& conversation);

  Random random_{1};
  std::vector<Conversation> conversations_;
  Fingerprint prompt_{.model = "bench", .stream = true};
};

}  // namespace warmroute::bench
