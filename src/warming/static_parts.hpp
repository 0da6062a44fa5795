#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/router.hpp"
#include "warming/request.hpp"
#include "warming/reuse_odds.hpp"

namespace warmroute::warming {

// When the next attempt may come, after failed ones.
struct Backoff {
  Time until;
  std::uint32_t failures = 0;
};

// Finds the prefixes at which prompts part, holds their text within a bound, and ranks them by their odds of reuse.
// A conversation that only grows is not one of them.
class StaticParts {
 public:
  static constexpr std::uint32_t prefix_bytes_min = 1024;
  static constexpr std::size_t parts_max = 8192;

  struct Part {
    Block end;
    SharedRequest request;  // null while we have no text
    std::uint32_t uses = 0;
    Time used_at;
    Time asked_at;  // for its text
    double reuses_per_second = 0;
    bool worth_keeping = false;
    std::optional<core::ReplicaId> home;  // where it was seen last
    double look_at_bytes = 0;             // until the pool has been sent this much, it cannot be near eviction
    bool in_flight = false;
    Backoff backoff;
  };

  void set_text_bytes_max(std::size_t bytes) { text_bytes_max_ = bytes; }

  // Returns the end of a prefix whose text is wanted. `match` is the prompt's, and the index's latest.
  std::optional<Block> note(const Fingerprint& prompt, const core::Match& match, const core::Router& router, Time now);
  void supply(SharedRequest request);
  // Brings the odds and the ranking up to date, about once a second. True if it did.
  bool review(const core::Router& router, Time now);

  // Those with text, best first. Valid until the next review.
  [[nodiscard]] const std::vector<Part*>& ranked() const { return ranked_; }
  Part* find(Hash key);
  [[nodiscard]] std::size_t text_bytes() const { return text_bytes_; }
  [[nodiscard]] double requests_per_second() const { return requests_ / seconds_; }

 private:
  [[nodiscard]] std::optional<Block> last_fork(const Fingerprint& prompt, const core::Match& match) const;
  void note_late_hits(const core::Match& match, std::uint32_t kept_bytes, const core::Router& router);
  void rank(Duration waited, Time now);
  void choose(const core::Router& router, Time now);
  void drop_text(Part& part);

  std::unordered_map<Hash, Part> parts_;
  std::vector<Part*> ranked_;
  ReuseOdds odds_;
  std::size_t text_bytes_ = 0;
  std::size_t text_bytes_max_ = 0;
  Time reviewed_at_;
  // These three fade alike.
  double late_hit_bytes_ = 0;  // found near the bottom of a cache, and so the first to be lost to what we keep
  double requests_ = 0;
  double seconds_ = 1;
};

}  // namespace warmroute::warming
