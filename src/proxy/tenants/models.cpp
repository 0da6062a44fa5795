#include "proxy/tenants/models.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "proxy/problems.hpp"

namespace warmroute::proxy {
namespace {

// A model is open under any of its names. The replica that answers must itself know it by the tenant's.
bool may_use_all_in(const runtime::Pool& pool, const config::Tenant& tenant, const runtime::Directory& directory) {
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

wire::Problem model_out_of_reach(std::string_view model, const config::Tenant& tenant) {
  constexpr std::size_t bytes_shown_max = 200;
  return {404, "model_not_found",
          fmt::format("No replica serves the model \"{}\" to tenant {}. Its models: {}.",
                      model.substr(0, bytes_shown_max), tenant.name, fmt::join(tenant.models, ", "))};
}

Call::PoolChoice within_limits(Call::PoolChoice choice, std::string_view model, const config::Tenant& tenant,
                               const runtime::Directory& directory) {
  const bool named = config::may_use(&tenant, model);
  if (!choice) {  // whose message may list others' models
    const wire::Problem& problem = choice.error();
    if (problem.code != "model_not_found" && problem.code != "no_replica") return choice;
    if (problem.status == 404 || (!named && !model.empty())) return model_out_of_reach(model, tenant);
    return wire::Problem{problem.status, problem.code, "No replica can serve the model now. Try again shortly."};
  }
  const runtime::Pool& pool = **choice;
  if (!directory.lists_any(pool)) {
    if (config::may_use(&tenant, pool.name())) return choice;
    if (named && !pool.any_usable()) return refused(core::Refusal::no_replica, pool.name());
    return model_out_of_reach(model, tenant);
  }
  const bool allowed = model.empty() ? may_use_all_in(pool, tenant, directory) : named && directory.lists(pool, model);
  return allowed ? std::move(choice) : model_out_of_reach(model, tenant);
}

}  // namespace warmroute::proxy
