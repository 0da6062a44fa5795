#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "base/prompt_form.hpp"
#include "base/usage.hpp"
#include "core/types.hpp"
#include "insight/insight.hpp"
#include "runtime/backend.hpp"

namespace warmroute::runtime {

class Pool;

// A request's place on a replica, held to its last byte. One that is dropped unfinished counts as cancelled.
class Lease {
 public:
  Lease(Lease&& other) noexcept;
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  // These four stay valid after finish().
  [[nodiscard]] core::Ticket ticket() const { return ticket_; }
  [[nodiscard]] const Pool& pool() const { return *pool_; }
  [[nodiscard]] const std::shared_ptr<const Backend>& backend() const { return backend_; }
  [[nodiscard]] const core::Grant& grant() const { return grant_; }

  // In the pool's queue, and so without a backend or a grant.
  [[nodiscard]] bool waiting() const { return backend_ == nullptr; }
  // Ends the wait if the pool has decided. If not, `wake` is called when it has: on any thread, under the pool's lock.
  std::optional<core::Refusal> take_turn(std::function<void()> wake);

  // The end of a prefix whose text the pool's warming would like to be offered.
  [[nodiscard]] const std::optional<Block>& wanted_prefix() const { return account_.wanted_prefix; }

  // The id must outlive the lease.
  void identify(std::string_view request_id) { account_.request_id = request_id; }
  void note_sent(Time now) {
    account_.sent_at = account_.sent_at.value_or(now);
    attempt_sent_at_ = now;
  }
  [[nodiscard]] Time attempt_sent_at() const { return attempt_sent_at_; }
  void first_token();
  // Has the replica asked for the request's tokens in the background, to match them with its KV events.
  void bind_later(const Fingerprint& prompt, std::string_view body, PromptForm form);
  // Moves to another replica after a failed attempt. False if there is none, or no budget.
  bool retry(core::Outcome outcome);
  // After a refused retry: waits again if the other replicas are merely full.
  bool requeue(core::Outcome outcome);
  // Whether to leave a replica that has hung, with a retry as `unreachable`.
  bool give_up_if_hung();
  void finish(core::Outcome outcome, const Usage& usage);

 private:
  friend class Pool;

  Lease(std::shared_ptr<Pool> pool, core::Ticket ticket, insight::Account account, core::Grant grant,
        std::shared_ptr<const Backend> backend);

  void settle_sample(core::Outcome outcome);

  std::shared_ptr<Pool> pool_;
  core::Ticket ticket_;
  insight::Account account_;
  core::Grant grant_;
  std::shared_ptr<const Backend> backend_;
  Time attempt_sent_at_;
  bool open_ = true;
};

}  // namespace warmroute::runtime
