#pragma once

#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::runtime {

// The hashes of a pool's name and of a replica's identity, which outlive reloads.
struct Owner {
  Hash pool = 0;
  Hash replica = 0;
  Hash tenant = 0;  // who made it; 0 without tenants

  bool operator==(const Owner&) const = default;
};

struct OwnerNote {
  Hash id = 0;
  Owner owner;
};

// Which replica holds each stored response or conversation, by the hash of its id. Any thread may call it. It has two
// generations: when the newer has half of the limit, the older goes.
class Owners {
 public:
  Owners();
  ~Owners();

  // An id never passes to another tenant, whatever an engine can be made to reply.
  void note(Hash id, Owner owner, std::size_t entries_max);
  [[nodiscard]] std::optional<Owner> find(Hash id) const;

  // From now on, what is noted is also kept for other gateways.
  void set_sharing(bool sharing);
  // Returns as soon as there is something, because the client's next request may reach another gateway at once.
  std::vector<OwnerNote> take_update(Duration patience);
  void hear(const OwnerNote& note, std::size_t entries_max);

  // The same for the journal.
  void start_saving();
  std::vector<OwnerNote> take_unsaved();
  [[nodiscard]] std::vector<OwnerNote> all() const;  // the older generation first

 private:
  struct Generations;

  bool store(const OwnerNote& note, std::size_t entries_max);

  mutable std::mutex mutex_;
  std::unique_ptr<Generations> generations_;
  bool sharing_ = false;
  std::vector<OwnerNote> update_;
  std::condition_variable has_update_;
  bool saving_ = false;
  std::vector<OwnerNote> unsaved_;
};

}  // namespace warmroute::runtime
