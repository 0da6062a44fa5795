#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "features/model_lists/model_lists.hpp"
#include "pipeline/upstream.hpp"

namespace warmroute::pipeline {

// Gets a request its attempts: the first, and after a failure one on another replica, in the queue, in another pool or
// with another model.
class Placement final : public Placer {
 public:
  Placement(Request& request, Upstream& upstream) : request_(request), upstream_(upstream) {}

  Task<> read_prompt() override;
  // It fails the request if it gives none.
  pool::Pool* choose_pool();
  Task<std::optional<core::Refusal>> try_pool(pool::Pool& pool) override;
  // False if the request has ended.
  Task<bool> wait_in_queue();

  // Whether the leased replica's models are hidden from our probes.
  [[nodiscard]] bool must_confirm_model() const {
    return search_ && search_->is_for(request_.lease().pool(), request_.prompt.model);
  }
  // True if that replica may get the request. Otherwise the request has a new attempt, or has failed.
  Task<bool> confirm_model();

  void set_fallback(Fallback* fallback) { fallback_ = fallback; }
  // After a failed attempt. False if the request has nowhere else to go.
  Task<bool> move_on(core::Outcome outcome);

 private:
  bool confine(pool::Pool& pool);
  [[nodiscard]] pool::Pool* next_pool(core::Outcome outcome);
  Task<bool> place_in(pool::Pool& pool);
  Task<bool> fall_back(core::Outcome outcome);
  Task<bool> replace_attempt(core::Outcome outcome, Task<bool> placing);

  Request& request_;
  Upstream& upstream_;
  Fallback* fallback_ = nullptr;
  std::unique_ptr<features::ListSearch> search_;
  std::vector<const pool::Pool*> failed_pools_;
};

}  // namespace warmroute::pipeline
