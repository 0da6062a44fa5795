#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "wire/model_list.hpp"

namespace warmroute::runtime {

class Pool;

// Which pool serves which model. A directory never changes once it is published; a new one takes its place.
class Directory {
 public:
  // `models` is what the pool's replicas have listed, repeats included. `complete` is whether all of them have.
  void add(std::shared_ptr<Pool> pool, const std::vector<wire::ModelEntry>& models, bool complete);
  // Lists a name that the gateway itself resolves to a model. After the pools.
  void add_own(const std::string& name);

  [[nodiscard]] const std::vector<std::shared_ptr<Pool>>& pools() const { return pools_; }
  // Each model once.
  [[nodiscard]] const std::vector<wire::ModelEntry>& models() const { return models_; }
  // Whether every replica has listed its models, so that a name that is missing is served by none.
  [[nodiscard]] bool complete() const { return complete_; }

  // The pool that lists the model, or the only one that could be meant. Otherwise nullptr.
  [[nodiscard]] Pool* pool_for(std::string_view model, std::span<const Pool* const> except = {}) const;
  [[nodiscard]] Pool* pool_named(std::string_view name) const;
  [[nodiscard]] bool lists(const Pool& pool, std::string_view model) const;
  [[nodiscard]] bool lists_any(const Pool& pool) const;
  [[nodiscard]] bool may_serve(const Pool& pool, std::string_view model) const {
    return lists(pool, model) || !lists_any(pool);
  }
  // For a request that is not about any model.
  [[nodiscard]] Pool* any_pool() const;

 private:
  [[nodiscard]] std::span<Pool* const> pools_for(std::string_view model) const;

  std::vector<std::shared_ptr<Pool>> pools_;
  std::vector<Pool*> unlisted_pools_;
  std::vector<wire::ModelEntry> models_;
  std::map<std::string, std::vector<Pool*>, std::less<>> by_name_;
  std::size_t own_count_ = 0;  // the last of models_
  bool complete_ = true;
};

}  // namespace warmroute::runtime
