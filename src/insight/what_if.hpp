#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/random.hpp"
#include "core/router.hpp"
#include "insight/figures.hpp"

namespace warmroute::insight {

// A start that several requests have had. It is none if it has no bytes.
using Prefix = Block;
// The shortest and the longest that a prompt has, where those differ.
using SharedPrefixes = std::array<Prefix, 2>;

// Plays a pool's prompts into caches that do not exist: one LRU for the whole fleet, whose depths tell what any size
// would hit, and a few of the replicas as random routing would fill them.
class WhatIf {
 public:
  WhatIf(const core::Router& router, std::uint64_t seed) : router_(router), random_(seed) {}

  void set_bytes_max(std::size_t bytes) { index_.set_bytes_max(bytes); }
  void note_output(double bytes) { output_bytes_ += (bytes - output_bytes_) / 32; }

  // Fills in `seen`, `in_pooled_cache` and `under_random`.
  SharedPrefixes play(const Fingerprint& prompt, Outlook& outlook, Time now);

 private:
  void read_pooled(double prompt_bytes, Outlook& outlook) const;
  // The stand-in of the replica that random routing would choose, if that is among the sampled ones.
  std::optional<core::ReplicaId> draw_at_random(const Fingerprint& prompt, const core::Match& match, Outlook& outlook,
                                                Time now);
  void fit(core::ReplicaId cache, std::uint64_t capacity_bytes);

  const core::Router& router_;
  Random random_;
  std::vector<core::ReplicaId> candidates_;  // kept for its memory
  core::PrefixIndex index_{std::size_t{128} << 20U};
  std::uint64_t fleet_bytes_ = 0;
  std::uint64_t requests_ = 0;
  double output_bytes_ = 0;  // a recent mean, since a reply's length is not yet known
};

}  // namespace warmroute::insight
