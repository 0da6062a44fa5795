#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "features/model_routing/matching.hpp"
#include "request/request.hpp"
#include "tasks/ranking.hpp"

namespace warmroute::features {

[[nodiscard]] inline bool names_router(const Request& request) {
  return !request.snapshot->routers.empty() && request.prompt.model.starts_with(config::router_prefix);
}

// Gives a request for "router:NAME" its model, and the next one when that fails. Its views are into the router's
// settings, which the snapshot keeps.
class ModelChoice final : public Fallback {
 public:
  ModelChoice(Request& request, Placer& placer)
      : request_(request), placer_(placer), given_edits_(request.body.edits) {}

  // False if the request has failed.
  Task<bool> admit();
  [[nodiscard]] bool has_next() const override { return tried_ < offers_.size(); }
  Task<bool> place_next() override;
  // Once, as an admitted request ends.
  void count() const;

 private:
  std::string_view pinned_model();
  void add_offer(std::string_view model, std::string_view reason);
  Task<std::optional<wire::Problem>> forecast_offers(std::size_t first, bool weighed);
  Task<std::optional<wire::Problem>> gather_offers(std::string_view pinned, std::uint32_t output_tokens);
  Task<bool> set_model(std::string_view model);
  Task<std::optional<wire::Problem>> take_next_offer();
  void take(const tasks::Offer& offer);
  void label_reply();

  Request& request_;
  Placer& placer_;
  const prompt::Splices given_edits_;
  runtime::ModelRouter* router_ = nullptr;
  Hash session_ = 0;  // of X-Model-Affinity; 0 for none
  TaskMatch match_;
  std::vector<tasks::Offer> offers_;  // in the order in which to try them
  std::size_t tried_ = 0;
  const tasks::Offer* taken_ = nullptr;
};

// For as long as the worker lives: has examples embedded where that is due, and warns of models that nobody serves.
Task<> tend_routers(std::shared_ptr<Worker> worker);

}  // namespace warmroute::features
