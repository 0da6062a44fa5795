#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/hash.hpp"
#include "engines/kind.hpp"
#include "pool/listing.hpp"
#include "prompt/models.hpp"
#include "runtime/unlisted_names.hpp"
#include "wire/model_list.hpp"

namespace warmroute::pool {
struct Pool;
}

namespace warmroute::runtime {

// What a replica's list says of it.
struct ListedReplica {
  explicit ListedReplica(const pool::ReplicaListing& listing);

  [[nodiscard]] bool lists(std::string_view model) const;

  Hash key;
  std::shared_ptr<const pool::ModelList> list;
  engines::Build build;
  std::string owner;
  std::vector<std::string> names;  // the first answers requests that name no model
};

// Which pool serves which model. A directory never changes once it is published; a new one takes its place.
class Directory {
 public:
  void add(std::shared_ptr<pool::Pool> pool, const std::vector<pool::ReplicaListing>& replicas, bool discovers);
  // After the pools: finds which of their names are one model.
  void unite_names();
  // A name that was once a model's never passes for another's, and one that has meant the sole model still does.
  void remember(const Directory& earlier);
  // Lists a name that the gateway itself resolves to a model. After the pools.
  void add_own(const std::string& name);

  [[nodiscard]] const std::vector<std::shared_ptr<pool::Pool>>& pools() const { return pools_; }
  // Each model once.
  [[nodiscard]] const std::vector<wire::ModelEntry>& models() const { return models_; }
  // What prompts depend on. Never null.
  [[nodiscard]] const std::shared_ptr<const prompt::Models>& traits() const { return traits_; }
  // Whether every replica has listed its models, so that a name that is missing is served by none.
  [[nodiscard]] bool complete() const { return all_.complete; }

  // A pool that serves the model, or the only one that could be meant. Otherwise nullptr.
  [[nodiscard]] pool::Pool* pool_for(std::string_view model, std::span<const pool::Pool* const> except = {}) const;
  [[nodiscard]] pool::Pool* pool_named(std::string_view name) const;
  // For a request that is not about any model.
  [[nodiscard]] pool::Pool* any_pool() const;

  [[nodiscard]] std::span<const ListedReplica> replicas_of(const pool::Pool& pool) const;
  // Of the replicas that have listed models.
  [[nodiscard]] const std::set<engines::Build>& builds_of(const pool::Pool& pool) const {
    return entry_of(pool).builds;
  }
  [[nodiscard]] bool lists(std::string_view model) const { return by_name_.contains(model); }
  [[nodiscard]] bool lists(const pool::Pool& pool, std::string_view model) const;
  [[nodiscard]] bool lists_any(const pool::Pool& pool) const;
  // A pool that lists nothing serves the model of its own name.
  [[nodiscard]] bool serves(const pool::Pool& pool, std::string_view model) const;
  // Whether a name that the pool does not list, or no name, can only mean its one model.
  [[nodiscard]] bool can_only_mean(const pool::Pool& pool, std::string_view model) const;
  // Whether no name at all could mean another model than the pool's.
  [[nodiscard]] bool takes_every_name(const pool::Pool& pool) const;

  // For each request that a pool has admitted.
  void note_forwarded(const pool::Pool& pool, std::string_view model) const;
  [[nodiscard]] const UnlistedNames& unlisted_names() const { return *unlisted_names_; }

 private:
  struct Census {
    void count(const pool::ReplicaListing& replica);
    void unite_names(const prompt::Models& traits);
    [[nodiscard]] bool has_sole_model() const { return models.size() == 1 && complete && !discovers; }

    std::unordered_set<std::string> models;
    std::unordered_set<std::string> default_models;  // the first of each list
    bool complete = true;
    bool discovers = false;  // and a source tells nothing of engines that are not ready
  };
  struct Entry {
    std::vector<ListedReplica> replicas;
    std::set<engines::Build> builds;
    Census census;
  };

  [[nodiscard]] std::span<pool::Pool* const> pools_for(std::string_view model) const;
  [[nodiscard]] const Entry& entry_of(const pool::Pool& pool) const;
  [[nodiscard]] bool is_unambiguous(const Census& census, std::string_view model) const;

  std::vector<std::shared_ptr<pool::Pool>> pools_;
  std::map<const pool::Pool*, Entry> entries_;
  std::vector<pool::Pool*> unlisted_pools_;
  std::vector<wire::ModelEntry> models_;
  std::map<std::string, std::vector<pool::Pool*>, std::less<>> by_name_;
  std::unordered_set<Hash> ever_listed_;
  Census all_;
  std::vector<std::vector<wire::ModelEntry>> lists_;  // until the names are united
  std::shared_ptr<const prompt::Models> traits_ = std::make_shared<prompt::Models>();
  std::shared_ptr<UnlistedNames> unlisted_names_ = std::make_shared<UnlistedNames>();  // handed on to the next
};

}  // namespace warmroute::runtime
