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
  // The model has been seen to write.
  [[nodiscard]] virtual bool has_content() const = 0;
  // Its last event has come, though its body may not have ended.
  [[nodiscard]] virtual bool has_said_all() const = 0;
};

// Undoes in a reply what we have asked of its replica, before anything else reads it.
class ReplyRewriter {
 public:
  virtual ~ReplyRewriter() = default;

  // Whole events. The result is valid until the next call, as is the next one's.
  virtual std::string_view pass_events(std::string_view events, bool last) = 0;
  // Any other reply of status 200, whole.
  virtual std::string_view pass_body(std::string_view body) { return body; }
  // It passes no more of this reply.
  [[nodiscard]] virtual bool has_stopped() const { return false; }
};

// One try at having a replica serve a request.
struct Attempt {
  // Null in the queue, and without a lease.
  [[nodiscard]] const pool::Backend* backend() const { return lease ? lease->backend().get() : nullptr; }
  [[nodiscard]] std::string_view replica_name() const {
    return lease ? std::string_view(backend()->name) : "of Envoy's choice";
  }
  // Back to what any replica of the pool gets.
  void drop_extras() {
    edits.resize(lasting_edits);
    rewriters.clear();
    prefiller = nullptr;
    keeps_body = false;
  }

  std::optional<pool::Lease> lease;  // none before admission, or where Envoy has used a replica that we do not know
  prompt::Splices edits;             // the body's own, and then those that the pool asks for
  std::size_t lasting_edits = 0;     // so many of them hold for any replica of the pool
  std::vector<ReplyRewriter*> rewriters;
  std::shared_ptr<const pool::Backend> prefiller;  // of a split request
  std::uint32_t prefill_cached_tokens = 0;         // as expected there
  bool keeps_body = false;                         // after the client's first byte
  bool hides_usage = false;                        // we asked for it, and the client did not
  Time sent_at;
  const RelayedReply* reply = nullptr;
};

}  // namespace warmroute
