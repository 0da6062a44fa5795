#pragma once

#include <cstdint>
#include <vector>

#include "base/time.hpp"

namespace warmroute::core {

// Every byte pushed on a stack has a stamp of its own; later bytes have greater ones.
using Stamp = std::uint64_t;

// The shape of an LRU list without its entries: it turns a stamp into a depth and back. Bytes are counted in a few
// hundred layers, so the cost does not grow with the cache and the error is a percent or two of its size.
class RecencyStack {
 public:
  // Returns the stamp of the uppermost new byte. `cache_bytes` sets the scale on which depths should be accurate.
  Stamp push(std::uint64_t bytes, std::uint64_t cache_bytes, Time now);
  void remove(Stamp top, std::uint64_t bytes);
  // Forgets what lies deeper, to the nearest layer.
  void trim(std::uint64_t depth_bytes);
  void clear();

  struct Level {
    Stamp stamp = 0;  // bytes with greater stamps lie above
    Time pushed_at;
  };
  [[nodiscard]] Level level_at(std::uint64_t depth_bytes) const;
  // The bytes that lie above this one.
  [[nodiscard]] std::uint64_t depth_of(Stamp stamp) const;

  [[nodiscard]] Stamp top() const { return top_; }
  // This stamp and lesser ones are forgotten.
  [[nodiscard]] Stamp bottom() const { return layers_.empty() ? top_ : layers_.front().base; }
  [[nodiscard]] std::uint64_t size_bytes() const { return size_bytes_; }

 private:
  struct Layer {
    Stamp base = 0;  // holds the stamps in (base, top]
    Stamp top = 0;
    std::uint64_t bytes = 0;  // of those, the ones not removed
    Time pushed_at;
  };

  void merge_thinnest_pair();

  std::vector<Layer> layers_;  // oldest first
  Stamp top_ = 0;
  std::uint64_t size_bytes_ = 0;
};

}  // namespace warmroute::core
