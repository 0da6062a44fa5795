#pragma once

#include <set>
#include <string>
#include <vector>

#include "pool/members.hpp"

namespace warmroute::runtime {

// Those of `found` that may join `pool`, under names that are valid and in neither `taken` nor the settings.
std::vector<pool::FoundBackend> fit_in(std::vector<pool::FoundBackend> found, const config::Pool& pool,
                                       const config::Settings& settings, std::set<std::string> taken);

}  // namespace warmroute::runtime
