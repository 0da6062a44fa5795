#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "proxy/admission.hpp"
#include "proxy/routers/matching.hpp"
#include "tasks/ranking.hpp"

namespace warmroute::proxy {

[[nodiscard]] inline bool names_router(const Request& request) {
  return !request.snapshot->routers.empty() && request.prompt.model.starts_with(config::router_prefix);
}

// Gives a request for "router:NAME" its model, and the next one when that fails. Its views are into the router's
// settings, which the snapshot keeps.
class ModelChoice final : public Admission::Fallback {
 public:
  ModelChoice(Request& request, Admission& admission) : request_(request), admission_(admission) {
    admission_.set_fallback(this);
  }
  ModelChoice(const ModelChoice&) = delete;
  ModelChoice& operator=(const ModelChoice&) = delete;
  ~ModelChoice() override { admission_.set_fallback(nullptr); }

  // False if the request has failed.
  net::Task<bool> admit();
  [[nodiscard]] bool has_next() const override { return tried_ < offers_.size(); }
  bool admit_next() override { return !take_next_offer(); }
  // Once, as an admitted request ends.
  void count() const;

 private:
  std::string_view pinned_model();
  std::optional<wire::Problem> gather_offers(std::string_view pinned, std::uint32_t output_tokens);
  bool set_model(std::string_view model);
  std::optional<wire::Problem> take_next_offer();
  void take(const tasks::Offer& offer);
  void label_reply();

  Request& request_;
  Admission& admission_;
  runtime::ModelRouter* router_ = nullptr;
  Hash session_ = 0;  // of X-Model-Affinity; 0 for none
  TaskMatch match_;
  std::vector<tasks::Offer> offers_;  // in the order in which to try them
  std::size_t tried_ = 0;
  const tasks::Offer* taken_ = nullptr;
};

}  // namespace warmroute::proxy
