#pragma once

#include <optional>
#include <vector>

#include "base/hash.hpp"
#include "core/types.hpp"

namespace warmroute::core {

// Where each session hint went last. A hint has one slot, which a newer hint may take: a lost one costs only a guess.
class HintTable {
 public:
  [[nodiscard]] std::optional<ReplicaId> find(Hash hint) const {
    if (hint == 0 || slots_.empty()) return std::nullopt;
    const Slot& slot = slots_[hint % slot_count];
    return slot.check == check_of(hint) ? std::optional(slot.replica) : std::nullopt;
  }

  void note(Hash hint, ReplicaId replica) {
    if (hint == 0) return;
    slots_.resize(slot_count);
    slots_[hint % slot_count] = {.check = check_of(hint), .replica = replica};
  }

  // For a request that has yet to show that its replica serves it. True if the hint was new.
  bool note_if_new(Hash hint, ReplicaId replica) {
    if (hint == 0 || find(hint)) return false;
    note(hint, replica);
    return true;
  }

  void forget(Hash hint, ReplicaId replica) {
    if (find(hint) == replica) slots_[hint % slot_count] = {};
  }

 private:
  static constexpr std::size_t slot_count = std::size_t{1} << 17U;

  struct Slot {
    std::uint32_t check = 0;
    ReplicaId replica = 0;
  };

  static std::uint32_t check_of(Hash hint) { return static_cast<std::uint32_t>(hint >> 32U) | 1U; }

  std::vector<Slot> slots_;
};

}  // namespace warmroute::core
