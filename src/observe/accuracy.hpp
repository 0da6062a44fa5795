#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/usage.hpp"
#include "observe/figures.hpp"

namespace warmroute::observe {

// An empty message withdraws the warning.
struct Warning {
  std::string_view code;
  std::string_view message;
};

// Notices when one replica's replies stop bearing out our predictions, or stop saying.
class Accuracy {
 public:
  // Each returns a warning when it changes. With `has_counters`, a reply's silence costs nothing.
  std::optional<Warning> note_silence(double expected_tokens, const Usage& usage, bool has_counters);
  std::optional<Warning> note(const Outlook& outlook, double prompt_tokens, const Usage& usage, double page_tokens);

 private:
  std::optional<Warning> note_hit(double available_tokens, std::uint32_t cached_tokens);
  std::optional<Warning> note_error(double share);

  std::uint64_t silent_replies_ = 0;
  std::uint64_t barren_replies_ = 0;
  double error_ = 0;  // recent, as a share of the prompt
  bool drifting_ = false;
};

}  // namespace warmroute::observe
