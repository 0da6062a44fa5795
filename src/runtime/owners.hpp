#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>

#include "base/hash.hpp"

namespace warmroute::runtime {

// The hashes of a pool's name and of a replica's URL, which outlive reloads.
struct Owner {
  Hash pool = 0;
  Hash replica = 0;
  Hash tenant = 0;  // who made it; 0 without tenants

  bool operator==(const Owner&) const = default;
};

// Which replica holds each stored response or conversation, by the hash of its id. Any thread may call it. It has two
// generations: when the newer has half of the limit, the older goes.
class Owners {
 public:
  Owners();
  ~Owners();

  void note(Hash id, Owner owner, std::size_t entries_max);
  [[nodiscard]] std::optional<Owner> find(Hash id) const;

 private:
  struct Generations;

  mutable std::mutex mutex_;
  std::unique_ptr<Generations> generations_;
};

}  // namespace warmroute::runtime
