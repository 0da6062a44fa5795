#pragma once

#include <memory>
#include <vector>

#include "base/hash.hpp"
#include "engines/kind.hpp"
#include "wire/model_list.hpp"

namespace warmroute::pool {

using ModelList = std::vector<wire::ModelEntry>;

// What a replica has said that it serves.
struct ReplicaListing {
  Hash key = 0;                                                                   // 0 once it is removed
  std::shared_ptr<const ModelList> models = std::make_shared<const ModelList>();  // empty until it has listed any
  engines::Build build{};
};

}  // namespace warmroute::pool
