#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/time.hpp"

namespace warmroute::observe {

struct PrefixFigures {
  Block prefix;
  double tokens = 0;
  double weight = 0;  // requests, each fading with its age
  Time counted_at;
  Time first_at;  // of the table's counting, or a newcomer's first request would pass for a high rate
  std::uint64_t requests = 0;
  double reported_tokens = 0;  // its tokens, in the requests whose replies had counts
  double cached_tokens = 0;
  std::vector<std::pair<Hash, std::uint64_t>> replicas{};  // requests by replica's key

  [[nodiscard]] double requests_per_second(Time now) const;
};

// The shared prefixes that carry the most tokens, in a table of fixed size.
class TopPrefixes {
 public:
  struct Use {
    Block prefix;
    Hash replica;
    double tokens;
    std::optional<double> cached_tokens;
  };

  void add(const Use& use, Time now);
  // The heaviest first.
  [[nodiscard]] std::vector<PrefixFigures> top(std::size_t count, Time now) const;

 private:
  [[nodiscard]] std::size_t first_place(const Block& prefix) const;
  PrefixFigures* place_for(const Block& prefix, Time now);

  std::vector<PrefixFigures> table_{1024};
  std::optional<Time> began_at_;
};

}  // namespace warmroute::observe
