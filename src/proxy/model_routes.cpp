#include "proxy/model_routes.hpp"

#include <algorithm>

#include "base/percent.hpp"

#include "proxy/problems.hpp"

namespace warmroute::proxy {

std::optional<Result<std::string, wire::Problem>> answer_about_models(const net::Head& request,
                                                                      const runtime::Directory& directory) {
  constexpr std::string_view root = "/v1/models";
  const auto& models = directory.models();
  if ((request.method != "GET" && request.method != "HEAD") || models.empty()) return std::nullopt;
  if (!request.path().starts_with(root)) return std::nullopt;

  const auto rest = request.path().substr(root.size());
  if (rest.empty() || rest == "/") return wire::model_list_body(models);
  if (!rest.starts_with('/')) return std::nullopt;
  const auto name = percent_decoded(rest.substr(1));
  const auto found = std::ranges::find_if(models, [&](const wire::ModelEntry& model) {
    return model.id == name || std::ranges::find(model.aliases, name) != model.aliases.end();
  });
  if (found == models.end()) return unknown_model(name, directory);
  return found->json;
}

}  // namespace warmroute::proxy
