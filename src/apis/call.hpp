#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <functional>
#include "apis/caller.hpp"
#include "apis/route.hpp"
#include "net/head.hpp"
#include "prompt/edited_body.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::apis {

using Pools = std::span<const pool::Pool* const>;
using PoolChoice = Result<pool::Pool*, wire::Problem>;

// For an API that reads or changes a reply on its way to the client.
class ReplyEditor {
 public:
  virtual ~ReplyEditor() = default;
  virtual void append_fields(std::string& lines, const net::Head& reply) const;
  // What the client gets for a piece of the reply, which may be empty. Valid until the next call.
  virtual std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) = 0;
};

// One request as its API sees it. The pipeline knows no API: it asks the call. This base passes everything through,
// and most APIs need no more than it with their own Route and Dialect.
class Call {
 public:
  enum class Body : std::uint8_t {
    none,
    object,      // JSON, by its first character
    other,       // a form or a file
    unreadable,  // it may name a model in a way that we cannot read
  };

  struct Context {
    const net::Head& request;
    const runtime::Snapshot& snapshot;
    runtime::Runtime& runtime;
    const Caller& caller;
  };

  struct Chosen {
    PoolChoice pool;
    bool needs_no_model = false;  // it only names something that is stored
  };

  Call(Context context, Route route, const Dialect& dialect = {})
      : context_(context), route_(route), dialect_(dialect) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  [[nodiscard]] const Route& route() const { return route_; }
  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  // The request as an engine should get it.
  [[nodiscard]] const net::Head& request() const { return *engine_request_; }
  // Known once there is a fingerprint.
  [[nodiscard]] Body body() const { return body_; }
  // Lines from append_field, for whatever reply the client gets.
  [[nodiscard]] const std::string& reply_fields() const { return reply_fields_; }
  // The whole reply or a refusal, where the gateway knows it.
  [[nodiscard]] std::optional<Result<std::string, wire::Problem>> answer() const;
  // Among the pools that are open to the caller. Those in `except` could not be reached.
  Chosen choose_pool(Fingerprint& prompt, Pools except);

  // For an API whose route depends on the body. `fingerprint` does it too.
  virtual void read_route(prompt::Reader& /*reader*/, std::string_view /*body*/) {}
  virtual Fingerprint fingerprint(prompt::Reader& reader, std::string_view body);
  // The key of the prefix-hash policy.
  virtual Hash head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length);
  // For a request that only one replica can serve: pins the prompt, and gives that replica's pool.
  virtual std::optional<PoolChoice> pin(Fingerprint& /*prompt*/, Pools /*except*/) { return std::nullopt; }
  // Makes the changes that the pool asks for.
  virtual void edit(const pool::Pool& /*pool*/, prompt::EditedBody& /*body*/) {}
  // For each reply that may be relayed; null if it passes as it is. There is no lease if Envoy chose the replica.
  virtual std::unique_ptr<ReplyEditor> edit_reply(const net::Head& /*reply*/, const pool::Lease* /*lease*/) {
    return nullptr;
  }
  // A problem of the gateway's, in words that fit this request.
  [[nodiscard]] virtual wire::Problem explain(wire::Problem problem) const { return problem; }

  // If set, it is told the id of what a replica has stored for this call, before the client is.
  std::function<void(Hash id)> on_stored;

 protected:
  // Where a request goes that may go anywhere.
  virtual PoolChoice pool_for(const Fingerprint& prompt, Pools except);
  void note_body(const Fingerprint& prompt, std::string_view body);
  // False for a request that any replica would answer alike.
  [[nodiscard]] bool is_about_a_model() const;

  Context context_;
  Route route_;
  Dialect dialect_;
  const net::Head* engine_request_ = &context_.request;
  const wire::Problem* refusal_ = nullptr;
  std::string reply_fields_;

 private:
  Body body_ = Body::none;
};

// In any of Unicode's encodings.
bool looks_like_json(std::string_view body);

}  // namespace warmroute::apis
