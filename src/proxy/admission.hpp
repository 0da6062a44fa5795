#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "proxy/body_edits.hpp"
#include "proxy/list_search.hpp"
#include "proxy/request.hpp"

namespace warmroute::proxy {

// Gets a request its lease, and moves it after a failure: to another replica, the queue, another pool or another model.
// It owns the edits that a pool's settings ask for, since they must not follow the request elsewhere.
class Admission {
 public:
  // What else may serve a request that its model has failed.
  class Fallback {
   public:
    virtual ~Fallback() = default;
    [[nodiscard]] virtual bool has_next() const = 0;
    // True if the request has a new lease.
    virtual bool admit_next() = 0;
  };

  explicit Admission(Request& request) : request_(request) {}

  // These three fail the request if they give nothing. The lease may have to wait.
  runtime::Pool* choose_pool();
  bool admit(runtime::Pool& pool);
  net::Task<bool> wait_in_queue();

  // Whether the leased replica's models are hidden from our probes.
  [[nodiscard]] bool doubts_model() const {
    return search_ && search_->is_for(request_.lease->pool(), request_.prompt.model);
  }
  // True if that replica may get the request. Otherwise the request has a new lease, or has failed.
  net::Task<bool> confirm_model();

  std::optional<core::Refusal> try_pool(runtime::Pool& pool);
  void undo_edits();
  void set_fallback(Fallback* fallback) { fallback_ = fallback; }
  // After a failed attempt. False if the request has nowhere else to go.
  bool move_on(core::Outcome outcome);

  // We asked for it, and the client did not.
  [[nodiscard]] bool hides_usage() const { return hides_usage_; }
  [[nodiscard]] bool changed_pool() const { return !failed_pools_.empty(); }

 private:
  bool confine(runtime::Pool& pool);
  bool admit_anew();
  void edit(const std::optional<prompt::Splice>& splice);
  bool move_to_next_pool(core::Outcome outcome);
  bool try_elsewhere(core::Outcome outcome, const std::function<bool()>& admit);
  bool fall_back(core::Outcome outcome);

  Request& request_;
  Fallback* fallback_ = nullptr;
  BodyEdits edits_;
  std::unique_ptr<ListSearch> search_;
  bool hides_usage_ = false;
  std::vector<const runtime::Pool*> failed_pools_;
};

}  // namespace warmroute::proxy
