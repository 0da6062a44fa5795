#pragma once

#include <cstdint>
#include <optional>

#include "base/engine_report.hpp"

namespace warmroute::observe {

// Requests whose replies had no count of cached tokens.
struct Uncounted {
  double requests = 0;
  double told_tokens = 0;  // of their prompts, by replies
  double guessed_tokens = 0;
  // As in an Outlook, but in tokens.
  double seen = 0;
  double held_anywhere = 0;
  double held_there = 0;
  double under_random = 0;
  double unread = 0;

  [[nodiscard]] double tokens() const { return told_tokens + guessed_tokens; }
  void add(const Uncounted& other, double times = 1);
};

// Finds in one engine's counters the hits that its replies keep to themselves. The counters cover every client, so our
// requests take their own share of the tokens, at the rate of all that no reply has accounted for.
class CounterShare {
 public:
  struct Claim {
    Uncounted part;
    double prompt_tokens = 0;  // in place of the guess
    double cached_tokens = 0;
  };

  struct Moment {
    double running_tokens = 0;  // of requests in flight, which the engine may have counted already
    bool shared = false;        // with clients or gateways other than this one
  };

  [[nodiscard]] bool has_counters() const { return last_.has_value(); }

  void note_counted(double prompt_tokens, double cached_tokens);
  void note_uncounted(const Uncounted& requests) { waiting_.add(requests); }
  void drop_uncounted() { waiting_ = {}; }
  std::optional<Claim> read(const EngineReport& report, Moment moment);

 private:
  struct Totals {
    double prompt_tokens = 0;
    double cached_tokens = 0;
    double requests = 0;
  };

  void advance(const EngineReport& report, Moment moment);
  Claim claim(bool all_are_ours);
  void drop_others_tokens(double running_tokens);

  std::optional<Totals> last_;
  Totals unclaimed_;  // negative while replies are ahead of the counters
  Uncounted waiting_;
  int barren_reports_ = 0;
  int blind_reports_ = 0;  // without counters
};

}  // namespace warmroute::observe
