#pragma once

#include <span>
#include <vector>

#include "prompt/models.hpp"
#include "wire/model_list.hpp"

namespace warmroute::runtime {

// Finds, from all replicas' lists, which names are one model and how its template orders a prompt. The result does not
// depend on the order of the lists, so that gateways agree on their hashes.
prompt::Models traits_of(std::span<const std::vector<wire::ModelEntry>> lists);

}  // namespace warmroute::runtime
