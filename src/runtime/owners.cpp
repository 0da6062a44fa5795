#include "runtime/owners.hpp"

#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

namespace warmroute::runtime {
namespace {

constexpr std::size_t unsent_owners_max = 100'000;

}  // namespace

struct Owners::Generations {
  [[nodiscard]] std::optional<Owner> find(Hash id) const {
    for (const auto* generation : {&newer, &older}) {
      if (const auto found = generation->find(id); found != generation->end()) return found->second;
    }
    return std::nullopt;
  }

  boost::unordered_flat_map<Hash, Owner> newer;
  boost::unordered_flat_map<Hash, Owner> older;
};

Owners::Owners() : generations_(std::make_unique<Generations>()) {}
Owners::~Owners() = default;

void Owners::note(Hash id, Owner owner, std::size_t entries_max) {
  const std::scoped_lock lock(mutex_);
  const OwnerNote note{.id = id, .owner = owner};
  if (!store(note, entries_max)) return;
  if (saving_ && unsaved_.size() < unsent_owners_max) unsaved_.push_back(note);
  if (!sharing_ || update_.size() >= unsent_owners_max) return;
  update_.push_back(note);
  has_update_.notify_one();
}

std::optional<Owner> Owners::find(Hash id) const {
  const std::scoped_lock lock(mutex_);
  return generations_->find(id);
}

void Owners::set_sharing(bool sharing) {
  const std::scoped_lock lock(mutex_);
  sharing_ = sharing;
}

std::vector<OwnerNote> Owners::take_update(Duration patience) {
  std::unique_lock lock(mutex_);
  has_update_.wait_for(lock, patience, [this] { return !update_.empty(); });
  return std::exchange(update_, {});
}

void Owners::hear(const OwnerNote& note, std::size_t entries_max) {
  const std::scoped_lock lock(mutex_);
  store(note, entries_max);
}

void Owners::start_saving() {
  const std::scoped_lock lock(mutex_);
  saving_ = true;
}

std::vector<OwnerNote> Owners::take_unsaved() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(unsaved_, {});
}

std::vector<OwnerNote> Owners::all() const {
  std::vector<OwnerNote> notes;
  const std::scoped_lock lock(mutex_);
  notes.reserve(generations_->older.size() + generations_->newer.size());
  for (const auto* generation : {&generations_->older, &generations_->newer}) {
    for (const auto& [id, owner] : *generation) notes.push_back({.id = id, .owner = owner});
  }
  return notes;
}

bool Owners::store(const OwnerNote& note, std::size_t entries_max) {
  // An id never changes hands, whatever an engine can be made to reply.
  const auto known = generations_->find(note.id);
  if (known && note.owner.tenant != 0 && known->tenant != note.owner.tenant) return false;
  auto& [newer, older] = *generations_;
  if (newer.size() >= entries_max / 2 && !newer.contains(note.id)) {
    older.clear();
    older.swap(newer);
  }
  newer[note.id] = note.owner;
  return true;
}

}  // namespace warmroute::runtime
