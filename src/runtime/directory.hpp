#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "wire/model_list.hpp"

namespace warmroute::runtime {

class Pool;

// Which pool serves which model. A directory never changes once it is published; a new one takes its place.
class Directory {
 public:
  // `models` is what the pool's replicas have listed, repeats included.
  void add(std::shared_ptr<Pool> pool, const std::vector<wire::ModelEntry>& models);

  [[nodiscard]] const std::vector<std::shared_ptr<Pool>>& pools() const { return pools_; }
  // Each model once.
  [[nodiscard]] const std::vector<wire::ModelEntry>& models() const { return models_; }

  // The pool that lists the model, or the only one that could be meant. Otherwise nullptr.
  [[nodiscard]] Pool* pool_for(std::string_view model) const;
  // For a request that is not about any model.
  [[nodiscard]] Pool* any_pool() const;

 private:
  std::vector<std::shared_ptr<Pool>> pools_;
  std::vector<Pool*> unlisted_pools_;
  std::vector<wire::ModelEntry> models_;
  std::map<std::string, std::vector<Pool*>, std::less<>> by_name_;
};

}  // namespace warmroute::runtime
