#include "features/tenants/models.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apis/problems.hpp"

namespace warmroute::features {
namespace {

// A model is open under any of its names. The replica that answers must itself know it by the tenant's.
bool may_use_all_in(const pool::Pool& pool, const config::Tenant& tenant, const runtime::Directory& directory) {
  const prompt::Models& traits = *directory.traits();
  const auto is_open = [&](const std::string& id, const runtime::ListedReplica* on) {
    return config::may_use(&tenant, id) || std::ranges::any_of(tenant.models, [&](const std::string& name) {
             return traits[name].cache_name == traits[id].cache_name && (on == nullptr || on->lists(name));
           });
  };
  const auto is_no_bar = [&](const wire::ModelEntry& each) {
    return !directory.lists(pool, each.id) || is_open(each.id, nullptr);
  };
  const auto answers_openly = [&](const runtime::ListedReplica& replica) {
    return replica.names.empty() || is_open(replica.names.front(), &replica);
  };
  return std::ranges::all_of(directory.models(), is_no_bar) &&
         std::ranges::all_of(directory.replicas_of(pool), answers_openly);
}

}  // namespace

apis::PoolChoice within_limits(apis::PoolChoice choice, std::string_view model, const config::Tenant& tenant,
                               const runtime::Directory& directory) {
  const bool named = config::may_use(&tenant, model);
  if (!choice) {  // whose message may list others' models
    const wire::Problem& problem = choice.error();
    if (problem.code != "model_not_found" && problem.code != "no_replica") return choice;
    if (problem.status == 404 || (!named && !model.empty())) return apis::model_out_of_reach(model, tenant);
    return wire::Problem{problem.status, problem.code, "No replica can serve the model now. Try again shortly."};
  }
  const pool::Pool& pool = **choice;
  if (!directory.lists_any(pool)) {
    if (config::may_use(&tenant, pool.name)) return choice;
    if (named && !pool.health.any_usable()) return apis::refused(core::Refusal::no_replica, pool.name);
    return apis::model_out_of_reach(model, tenant);
  }
  const bool allowed = model.empty() ? may_use_all_in(pool, tenant, directory) : named && directory.lists(pool, model);
  return allowed ? std::move(choice) : apis::model_out_of_reach(model, tenant);
}

}  // namespace warmroute::features
