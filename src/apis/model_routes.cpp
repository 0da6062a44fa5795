#include "apis/model_routes.hpp"

#include <algorithm>

#include "base/percent.hpp"

#include "apis/problems.hpp"

namespace warmroute::apis {

std::optional<Result<std::string, wire::Problem>> answer_about_models(const net::Head& request,
                                                                      const runtime::Directory& directory,
                                                                      const Caller& caller) {
  const config::Tenant* tenant = caller.tenant;
  const ClosedPools& closed = caller.closed;
  constexpr std::string_view root = "/v1/models";
  const auto& models = directory.models();
  if ((request.method != "GET" && request.method != "HEAD") || models.empty()) return std::nullopt;
  if (!request.path().starts_with(root)) return std::nullopt;

  const auto rest = request.path().substr(root.size());
  if (rest.empty() || rest == "/") {
    auto shown = models;
    std::erase_if(shown, [&](const wire::ModelEntry& model) {
      return !config::may_use(tenant, model.id) || closed.hide(model.id, directory);
    });
    return wire::model_list_body(shown);
  }
  if (!rest.starts_with('/')) return std::nullopt;
  const auto name = percent_decoded(rest.substr(1));
  const auto found = std::ranges::find_if(models, [&](const wire::ModelEntry& model) {
    return model.id == name || std::ranges::find(model.aliases, name) != model.aliases.end();
  });
  if (caller.is_limited_to_models() && (found == models.end() || !config::may_use(tenant, name))) {
    return model_out_of_reach(name, *tenant);
  }
  if (found == models.end()) return closed.without_names(unknown_model(name, directory));
  if (closed.hide(found->id, directory)) return closed.refusal;
  return wire::model_json(*found);
}

}  // namespace warmroute::apis
