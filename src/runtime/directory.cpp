#include "runtime/directory.hpp"

#include <algorithm>
#include <utility>

#include "pool/pool.hpp"
#include "runtime/model_names.hpp"

namespace warmroute::runtime {
namespace {

// Past it, any name may have been a model's.
constexpr std::size_t remembered_names_max = 16'384;

bool has_same_traits(const wire::ModelEntry& one, const wire::ModelEntry& other) {
  return one.id == other.id && one.aliases == other.aliases && one.same_as == other.same_as && one.order == other.order;
}

}  // namespace

ListedReplica::ListedReplica(const pool::ReplicaListing& listing) : key(listing.key), list(listing.models) {
  if (listing.models->empty()) return;
  build = listing.build;
  owner = listing.models->front().owner;
  for (const wire::ModelEntry& model : *listing.models) {
    names.push_back(model.id);
    names.insert(names.end(), model.aliases.begin(), model.aliases.end());
  }
}

bool ListedReplica::lists(std::string_view model) const { return std::ranges::find(names, model) != names.end(); }

void Directory::Census::count(const pool::ReplicaListing& replica) {
  complete = complete && !replica.models->empty();
  for (const wire::ModelEntry& model : *replica.models) models.insert(model.id);
  if (!replica.models->empty()) default_models.insert(replica.models->front().id);
}

void Directory::Census::unite_names(const prompt::Models& traits) {
  for (std::unordered_set<std::string>* names : {&models, &default_models}) {
    for (const std::string& name : std::exchange(*names, {})) names->insert(traits[name].cache_name);
  }
}

void Directory::add(std::shared_ptr<pool::Pool> pool, const std::vector<pool::ReplicaListing>& replicas,
                    bool discovers) {
  Entry& entry = entries_[pool.get()];
  entry.census.discovers = discovers;
  all_.discovers = all_.discovers || discovers;
  for (const pool::ReplicaListing& replica : replicas) {
    for (const wire::ModelEntry& model : *replica.models) {
      if (!by_name_.contains(model.id)) models_.push_back(model);
    }
    for (const std::string& name : entry.replicas.emplace_back(replica).names) {
      auto& pools = by_name_[name];
      if (pools.empty() || pools.back() != pool.get()) pools.push_back(pool.get());
      ever_listed_.insert(hash_bytes(name));
    }
    if (!replica.models->empty()) entry.builds.insert(entry.replicas.back().build);
    entry.census.count(replica);
    all_.count(replica);
    const bool repeats = !lists_.empty() && std::ranges::equal(lists_.back(), *replica.models, has_same_traits);
    if (!repeats) lists_.push_back(*replica.models);
  }
  if (entry.census.models.empty()) {
    unlisted_pools_.push_back(pool.get());
    all_.complete = false;  // an empty pool may yet bring any model
  }
  pools_.push_back(std::move(pool));
}

void Directory::unite_names() {
  traits_ = std::make_shared<prompt::Models>(traits_of(std::exchange(lists_, {})));
  all_.unite_names(*traits_);
  for (auto& [pool, entry] : entries_) entry.census.unite_names(*traits_);
}

void Directory::remember(const Directory& earlier) {
  unlisted_names_ = earlier.unlisted_names_;
  for (const Hash name : earlier.ever_listed_) {
    if (ever_listed_.size() < remembered_names_max) ever_listed_.insert(name);
  }
}

void Directory::add_own(const std::string& name) {
  if (models_.empty()) return;  // an empty list means that no replica has been heard from
  models_.push_back({.id = name, .json = wire::own_model_json(name)});
}

bool Directory::is_unambiguous(const Census& census, std::string_view model) const {
  if (model.empty()) return census.default_models.size() <= 1;
  if (ever_listed_.contains(hash_bytes(model)) || ever_listed_.size() >= remembered_names_max) return false;
  if (census.models.empty() || census.has_sole_model()) return true;
  return census.models.size() == 1 && !census.discovers && unlisted_names_->has_meant(model, *census.models.begin());
}

void Directory::note_forwarded(const pool::Pool& pool, std::string_view model) const {
  if (model.empty() || by_name_.contains(model)) return;
  const Census& census = entry_of(pool).census;
  if (census.models.size() == 1 && is_unambiguous(census, model)) {
    unlisted_names_->note(model, *census.models.begin(), Clock::now());
  }
}

std::span<pool::Pool* const> Directory::pools_for(std::string_view model) const {
  if (const auto found = by_name_.find(model); found != by_name_.end()) return found->second;
  if (const auto named = std::ranges::find(unlisted_pools_, model, &pool::Pool::name); named != unlisted_pools_.end()) {
    return {named, 1};
  }
  // A pool that has listed nothing, because it is down or keeps its list to itself, may hold any model.
  if ((!unlisted_pools_.empty() && pools_.size() > 1) || !is_unambiguous(all_, model)) return {};
  return models_.empty() ? unlisted_pools_ : by_name_.at(models_.front().id);
}

pool::Pool* Directory::pool_for(std::string_view model, std::span<const pool::Pool* const> except) const {
  const auto pools = pools_for(model);
  pool::Pool* first = nullptr;
  for (pool::Pool* pool : pools) {
    if (std::ranges::find(except, pool) != except.end()) continue;
    if (pools.size() == 1 || pool->health.any_usable(model)) return pool;
    if (first == nullptr) first = pool;
  }
  return first;
}

pool::Pool* Directory::pool_named(std::string_view name) const {
  const auto found = std::ranges::find(pools_, name, &pool::Pool::name);
  return found == pools_.end() ? nullptr : found->get();
}

pool::Pool* Directory::any_pool() const {
  if (pools_.size() <= 1) return pools_.empty() ? nullptr : pools_.front().get();
  const auto usable = std::ranges::find_if(pools_, [](const auto& pool) { return pool->health.any_usable(); });
  return (usable == pools_.end() ? pools_.front() : *usable).get();
}

const Directory::Entry& Directory::entry_of(const pool::Pool& pool) const {
  static const Entry dropped;
  const auto found = entries_.find(&pool);
  return found == entries_.end() ? dropped : found->second;
}

std::span<const ListedReplica> Directory::replicas_of(const pool::Pool& pool) const { return entry_of(pool).replicas; }

bool Directory::lists(const pool::Pool& pool, std::string_view model) const {
  const auto found = by_name_.find(model);
  return found != by_name_.end() && std::ranges::count(found->second, &pool) > 0;
}

bool Directory::lists_any(const pool::Pool& pool) const { return std::ranges::count(unlisted_pools_, &pool) == 0; }

bool Directory::serves(const pool::Pool& pool, std::string_view model) const {
  return lists(pool, model) || (!lists_any(pool) && pool.name == model);
}

bool Directory::can_only_mean(const pool::Pool& pool, std::string_view model) const {
  return is_unambiguous(entry_of(pool).census, model);
}

bool Directory::takes_every_name(const pool::Pool& pool) const {
  if (!lists_any(pool)) return true;
  return all_.has_sole_model() && ever_listed_.size() == by_name_.size();
}

}  // namespace warmroute::runtime
