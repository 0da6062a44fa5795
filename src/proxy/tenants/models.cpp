#include "proxy/tenants/models.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "proxy/problems.hpp"

namespace warmroute::proxy {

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
  const auto is_open = [&](const wire::ModelEntry& each) {
    const prompt::Models& traits = *directory.traits();
    const auto names_it = [&](const std::string& name) {
      return traits[name].cache_name == traits[each.id].cache_name;
    };
    return !directory.lists(pool, each.id) || config::may_use(&tenant, each.id) ||
           std::ranges::any_of(tenant.models, names_it);
  };
  const bool allowed =
      model.empty() ? std::ranges::all_of(directory.models(), is_open) : named && directory.lists(pool, model);
  return allowed ? std::move(choice) : model_out_of_reach(model, tenant);
}

}  // namespace warmroute::proxy
