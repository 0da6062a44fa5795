#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "net/head.hpp"
#include "prompt/reader.hpp"
#include "prompt/splice.hpp"
#include "proxy/closed_pools.hpp"
#include "runtime/runtime.hpp"
#include "wire/error_body.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::proxy {

// A kind of request.
struct Route {
  std::string_view name = "other";  // a literal, for metrics
  prompt::Api api = prompt::Api::other;
  const wire::StreamEnd* stream_end = nullptr;  // null unless it generates text
  bool is_native = false;                       // one engine's own, whose other members we do not know

  [[nodiscard]] bool generates() const { return stream_end != nullptr; }
  [[nodiscard]] bool streams_lines() const { return generates() && stream_end->in_lines; }
};

struct ErrorReply {
  unsigned status = 500;
  std::string body;
  std::string fields{};  // lines from append_field
};

// One request as its API sees it, phase by phase. The exchange and the relay know no API: they ask the call. This base
// passes everything through and speaks OpenAI's errors; each file in apis/ overrides where its API differs.
class Call {
 public:
  using Pools = std::span<const runtime::Pool* const>;
  using PoolChoice = Result<runtime::Pool*, wire::Problem>;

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
    const config::Tenant* tenant = nullptr;  // null without tenants
    const ClosedPools& closed;
  };

  Call(Context context, Route route) : context_(context), route_(route) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  [[nodiscard]] const Route& route() const { return route_; }
  // Known once there is a fingerprint.
  [[nodiscard]] Body body() const { return body_; }
  // The request as an engine should get it.
  [[nodiscard]] virtual const net::Head& request() const { return context_.request; }

  // The whole reply or a refusal, where the gateway knows it.
  virtual std::optional<Result<std::string, wire::Problem>> answer();
  // For an API whose route depends on the body. `fingerprint` does it too.
  virtual void read_route(prompt::Reader& /*reader*/, std::string_view /*body*/) {}
  virtual Fingerprint fingerprint(prompt::Reader& reader, std::string_view body);

  // The pools in `except` could not be reached.
  PoolChoice choose_pool(Fingerprint& prompt, Pools except);
  // For a request that only one replica can serve: pins the prompt, and gives that replica's pool.
  virtual std::optional<PoolChoice> pin(Fingerprint& /*prompt*/, Pools /*except*/) { return std::nullopt; }
  // The key of the prefix-hash policy.
  virtual Hash head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length);
  // A change to the body that the pool's settings ask for.
  virtual std::optional<prompt::Splice> edit(const runtime::Pool& /*pool*/, std::string_view /*body*/) {
    return std::nullopt;
  }
  [[nodiscard]] virtual std::string_view target(const runtime::Backend& backend) const;

  // Whether the call needs to read the reply, which must then not be compressed.
  [[nodiscard]] virtual bool reads_reply() const { return false; }
  // Whether the client gets a replica's refusal as an error of ours, and not as it came.
  [[nodiscard]] virtual bool wraps_errors() const { return false; }
  // Whether `pass` changes the reply, which then has no known length and can always end in an error event.
  [[nodiscard]] virtual bool reframes() const { return false; }
  // Called for each reply that may be relayed, before any of it is.
  virtual void replied(const net::Head& /*reply*/, const runtime::Lease& /*lease*/) {}
  virtual void append_fields(std::string& lines, const net::Head& reply) const;
  // What the client gets for a piece of the reply, which may be empty. Valid until the next call.
  virtual std::string_view pass(std::string_view piece, const wire::ReplyReader& /*seen*/) { return piece; }

  [[nodiscard]] virtual std::string_view request_id_field() const { return "x-request-id"; }
  // A problem of the gateway's, in words that fit this request.
  [[nodiscard]] virtual wire::Problem explain(wire::Problem problem) const { return problem; }
  [[nodiscard]] virtual ErrorReply error_reply(const wire::Problem& problem, std::string_view request_id) const;
  // Ends a stream in a way that makes the API's SDKs raise.
  [[nodiscard]] virtual std::string error_event(const wire::Problem& problem) const;

  // Null for a pool that a reload has dropped.
  [[nodiscard]] const config::Pool* settings_of(const runtime::Pool& pool) const;

 protected:
  [[nodiscard]] const Context& context() const { return context_; }
  // Where a request goes that may go anywhere.
  virtual PoolChoice pool_for(const Fingerprint& prompt, Pools except);
  void set_route(Route route) { route_ = route; }
  void note_body(const Fingerprint& prompt, std::string_view body);
  // False for a request that any replica would answer alike.
  [[nodiscard]] bool is_about_a_model() const;

 private:
  PoolChoice allowed_pool(Fingerprint& prompt, Pools except);

  Context context_;
  Route route_;
  Body body_ = Body::none;
};

wire::Problem unreadable_model();

}  // namespace warmroute::proxy
