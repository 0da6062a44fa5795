#pragma once

#include "apis/call.hpp"

namespace warmroute::apis {

// A call that makes or names something that only one replica has: a response, a conversation, a job or a file.
class StoredCall : public Call {
 public:
  // For messages.
  struct Words {
    std::string_view thing;
    std::string_view remedy;
  };

  StoredCall(const Context& context, Route route, const Dialect& dialect, Words words)
      : Call(context, route, dialect), words_(words) {}

  std::optional<PoolChoice> pin(Fingerprint& prompt, Pools except) override;
  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override;
  [[nodiscard]] wire::Problem explain(wire::Problem problem) const override;

 protected:
  Hash named_ = 0;                                  // the hash of the id that the request names
  std::span<const std::string_view> more_id_keys_;  // members of the reply that name other things of its replica's

 private:
  [[nodiscard]] wire::Problem lost(unsigned status, std::string_view cause) const;
  [[nodiscard]] bool holder_serves(const pool::Pool& pool, Hash replica, std::string_view model) const;
  [[nodiscard]] Hash tenant() const { return context_.caller.tenant == nullptr ? 0 : context_.caller.tenant->id(); }

  Words words_;
  bool has_holder_ = false;
};

}  // namespace warmroute::apis
