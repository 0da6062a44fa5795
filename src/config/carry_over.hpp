#pragma once

#include <string>
#include <vector>

#include "config/settings.hpp"

namespace warmroute::config {

// The pools to run after a reload. `running` is what has become of the `declared` pools: replicas may have been added
// and removed by hand, and those changes stay. So do the generated names of replicas whose URL stays.
std::vector<Pool> carry_over(const std::vector<Pool>& declared, const std::vector<Pool>& running,
                             std::vector<Pool> loaded);

// POOL-N, with the least N that no backend has.
std::string unused_name(const std::string& pool, const std::vector<Pool>& pools, const std::vector<Pool>& more = {});

// Null if no pool has one.
const Backend* find_backend(const std::vector<Pool>& pools, const Url& url);
const Backend* find_backend(const std::vector<Pool>& pools, const std::string& name);

// Puts the running values in place of those that only a restart can change, and returns the keys of any that differed.
std::vector<std::string> keep_until_restart(const Settings& running, Settings& loaded);

}  // namespace warmroute::config
