#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "analyze/outline.hpp"

namespace warmroute::analyze {

// The prompts read so far, in bounded memory: hashes of many, and the text of the latest.
class History {
 public:
  static constexpr std::size_t default_bytes = std::size_t{256} << 20U;

  struct Matches {
    std::size_t prefix_bytes = 0;        // the longest start that was seen before, in whole phrases
    std::vector<const Prompt*> similar;  // valid until `keep`
  };

  explicit History(std::size_t bytes_max);

  // Each prompt goes to `match` and then to `keep`.
  Matches match(const Prompt& prompt);
  void keep(Prompt prompt);

 private:
  struct Slot {
    std::uint32_t check = 0;
    std::uint32_t number = 0;  // of the last prompt that had the key; 0 for none
  };

  Slot& slot(Hash key) { return slots_[key & (slots_.size() - 1)]; }
  // Gives the key to the present prompt. Returns the earlier one that had it, or 0.
  std::uint32_t claim(Hash key);
  [[nodiscard]] const Prompt* find(std::uint32_t number) const;

  std::vector<Slot> slots_;  // a key overwrites another that wants its slot
  std::deque<Prompt> kept_;
  std::size_t kept_bytes_ = 0;
  std::size_t kept_bytes_max_;
  std::uint32_t number_ = 1;  // of the present prompt
};

}  // namespace warmroute::analyze
