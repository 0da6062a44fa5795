#pragma once

#include <optional>

#include "proxy/admission.hpp"
#include "proxy/deadlines.hpp"
#include "proxy/keep_open.hpp"
#include "proxy/relay.hpp"
#include "proxy/request.hpp"

namespace warmroute::proxy {

// Takes a request with a lease to its replica and the reply to the client, and judges each failure on the way.
class Forwarder final : public Watched {
 public:
  Forwarder(Request& request, Admission& admission) : request_(request), admission_(admission) {}

  void begin();
  // True once there is the head of a reply that is worth relaying, or that no retry can improve on.
  net::Task<bool> connect();
  // True if the reply failed before the client had a byte, and the lease has moved on.
  net::Task<bool> relay();
  void end();

  // Until the first token: leaves a replica that has hung, and keeps the client's stream open.
  void look(Time now) override;

  [[nodiscard]] const Relay* current_relay() const { return relay_ ? &*relay_ : nullptr; }

 private:
  // Why no reply began, and what that says of the replica.
  struct Miss {
    net::Fault fault;
    core::Outcome outcome;
    bool died = false;  // its connection closed under the request, and it takes no new one
  };

  [[nodiscard]] std::string head_for(const net::Origin& origin) const;
  net::Task<bool> wait_until_cleared();
  net::Task<std::optional<Miss>> open_connection(net::Origin& origin, bool last_was_cut);
  net::Task<std::optional<Miss>> attempt();
  bool move_past_reply(core::Outcome outcome);
  bool recover(Miss miss);
  void note_end(core::Outcome outcome, bool died = false);
  void drop_reply();

  bool begin_relay();
  net::Task<> fail_with_reply();
  void record_reply(bool whole);
  net::Task<> break_off(net::Fault fault);

  Request& request_;
  Admission& admission_;
  Deadlines deadlines_{request_};
  KeepOpen keep_open_{request_};
  net::Origin::Connection upstream_;
  std::optional<Relay> relay_;
  Time attempted_at_;
  bool resent_ = false;  // the free resend after a stale connection is spent
  bool replica_hangs_ = false;
  bool end_noted_ = false;  // of this attempt
};

}  // namespace warmroute::proxy
