#include "runtime/owners.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

namespace warmroute::runtime {

struct Owners::Generations {
  boost::unordered_flat_map<Hash, Owner> newer;
  boost::unordered_flat_map<Hash, Owner> older;
};

Owners::Owners() : generations_(std::make_unique<Generations>()) {}
Owners::~Owners() = default;

void Owners::note(Hash id, Owner owner, std::size_t entries_max) {
  const std::scoped_lock lock(mutex_);
  auto& [newer, older] = *generations_;
  if (newer.size() >= entries_max / 2 && !newer.contains(id)) {
    older.clear();
    older.swap(newer);
  }
  newer[id] = owner;
}

std::optional<Owner> Owners::find(Hash id) const {
  const std::scoped_lock lock(mutex_);
  for (const auto* generation : {&generations_->newer, &generations_->older}) {
    if (const auto found = generation->find(id); found != generation->end()) return found->second;
  }
  return std::nullopt;
}

}  // namespace warmroute::runtime
