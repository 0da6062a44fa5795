#pragma once

#include <optional>

#include "net/head.hpp"
#include "pool/lease.hpp"
#include "prompt/edited_body.hpp"

namespace warmroute {

// What features may know of the reply that an attempt is relaying.
class RelayedReply {
 public:
  virtual ~RelayedReply() = default;

  [[nodiscard]] virtual const net::Head& head() const = 0;
  // What it comes to so far.
  [[nodiscard]] virtual core::Outcome outcome() const = 0;
  [[nodiscard]] virtual bool carries_events() const = 0;
  // Whether a comment may be sent to the client right now.
  [[nodiscard]] virtual bool is_between_events() const = 0;
  // Its last event has come, though its body may not have ended.
  [[nodiscard]] virtual bool has_said_all() const = 0;
};

// One try at having a replica serve a request.
struct Attempt {
  // Null in the queue, and without a lease.
  [[nodiscard]] const pool::Backend* backend() const { return lease ? lease->backend().get() : nullptr; }
  [[nodiscard]] std::string_view replica_name() const {
    return lease ? std::string_view(backend()->name) : "of Envoy's choice";
  }

  std::optional<pool::Lease> lease;  // none before admission, or where Envoy has used a replica that we do not know
  prompt::Splices edits;             // the body's own, and then those that the pool asks for
  bool hides_usage = false;          // we asked for it, and the client did not
  Time sent_at;
  const RelayedReply* reply = nullptr;
};

}  // namespace warmroute
