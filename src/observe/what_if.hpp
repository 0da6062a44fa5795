#pragma once

#include <array>
#include <span>

#include "core/index/prefix_index.hpp"
#include "observe/events.hpp"
#include "observe/figures.hpp"

namespace warmroute::observe {

// A start that several requests have had. It is none if it has no bytes.
using Prefix = Block;
// The shortest and the longest that a prompt has, where those differ.
using SharedPrefixes = std::array<Prefix, 2>;

// Plays a pool's prompts into caches that do not exist: one LRU for the whole fleet, whose depths tell what any size
// would hit, and a few of the replicas as random routing would fill them.
class WhatIf {
 public:
  void set_bytes_max(std::size_t bytes) { index_.set_bytes_max(bytes); }
  void note_output(double bytes) { output_bytes_ += (bytes - output_bytes_) / 32; }

  // Fills in `seen`, `in_pooled_cache` and `under_random`.
  SharedPrefixes play(const Played& prompt, std::span<const Block> blocks, Outlook& outlook, Time now);

 private:
  void read_pooled(const Played& prompt, Outlook& outlook) const;
  void fit(core::ReplicaId cache, std::uint64_t capacity_bytes);

  core::PrefixIndex index_{std::size_t{128} << 20U};
  double output_bytes_ = 0;  // a recent mean, since a reply's length is not yet known
};

}  // namespace warmroute::observe
