#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "base/result.hpp"
#include "core/types.hpp"
#include "observe/events.hpp"
#include "pool/backend.hpp"

namespace warmroute::pool {

struct Pool;

// A request's place on a replica, held to its last byte. One that is dropped unfinished counts as cancelled.
class Lease {
 public:
  // The lease may be waiting.
  static Result<Lease, core::Refusal> take(Pool& pool, const Fingerprint& prompt, const observe::Account& account);

  Lease(Lease&& other) noexcept : state_(std::move(other.state_)), open_(std::exchange(other.open_, false)) {}
  Lease& operator=(Lease&& other) noexcept;
  ~Lease() { finish(core::Outcome::cancelled, {}); }

  // These four stay valid after finish().
  [[nodiscard]] core::Ticket ticket() const { return state_.ticket; }
  [[nodiscard]] Pool& pool() const { return *state_.pool; }
  [[nodiscard]] const std::shared_ptr<const Backend>& backend() const { return state_.backend; }
  [[nodiscard]] const core::Grant& grant() const { return state_.grant; }

  // Held or in the pool's queue, and so without a backend or a grant.
  [[nodiscard]] bool waiting() const { return state_.backend == nullptr; }
  // Ends the wait if the pool has decided. If not, `wake` is called when it has: on any thread, under the routing lock.
  std::optional<core::Refusal> take_turn(std::function<void()> wake);
  // As of the last turn taken, it waits for room in the caches. The pool ends that wait, unless end_hold() does sooner.
  [[nodiscard]] bool is_held() const { return state_.is_held; }
  void end_hold();

  // The end of a prefix whose text the pool's warming would like to be offered.
  [[nodiscard]] const std::optional<Block>& wanted_prefix() const { return state_.wanted_prefix; }

  // The id must outlive the lease.
  void identify(std::string_view request_id) { state_.request_id = request_id; }
  void note_sent(Time now) { state_.account.sent_at = state_.account.sent_at.value_or(now); }
  void first_token();
  // After a failed attempt: moves to another replica, or waits again if the others are merely full. False if there is
  // none, or no budget.
  bool move_on(core::Outcome outcome);
  // The key of the replica that computes its prompt, or 0.
  void note_prefiller(Hash key) { state_.account.prefilled_by = key; }
  // That replica has just done so.
  void note_handover();
  void note_resuming();
  // Whether moving on would find room.
  [[nodiscard]] bool could_move() const;
  // The replica that its grant says to pull a prefix from.
  [[nodiscard]] std::shared_ptr<const Backend> pull_source() const;
  // Whether to leave a replica that has hung, by moving on as `unreachable`.
  bool give_up_if_hung();
  void finish(core::Outcome outcome, const Usage& usage);
  // After finish(), once nobody waits for the caller: does the pool's accounting, if enough has gathered.
  void settle_accounts();

 private:
  struct State {
    std::shared_ptr<Pool> pool;
    observe::Account account;
    core::Ticket ticket = 0;
    core::Grant grant{};
    std::shared_ptr<const Backend> backend{};
    std::optional<Block> wanted_prefix{};
    std::string_view request_id{};
    bool is_held = false;
    bool accounts_are_due = false;
  };

  explicit Lease(State state) : state_(std::move(state)) {}

  void end_attempt(core::Outcome outcome);
  void leave_queue(core::Outcome outcome);

  State state_;
  bool open_ = true;
};

}  // namespace warmroute::pool
