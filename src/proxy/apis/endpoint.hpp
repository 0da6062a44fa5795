#pragma once

#include <memory>
#include <string>

#include "proxy/call.hpp"

namespace warmroute::proxy {

// Where a SageMaker client wants its request to go.
struct Destination {
  std::string endpoint;
  std::string component;  // empty for none
};

// A call under /endpoints/NAME. It chooses among that endpoint's variants, and leaves the rest to the call of the API
// that the engine is asked in.
class EndpointCall : public Call {
 public:
  EndpointCall(const Context& context, Destination destination, std::string target);

  [[nodiscard]] const net::Head& request() const override { return request_; }
  std::optional<Result<std::string, wire::Problem>> answer() override { return std::nullopt; }
  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override;
  std::optional<PoolChoice> pin(Fingerprint& prompt, Pools except) override { return inner_->pin(prompt, except); }
  Hash head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) override;
  std::optional<prompt::Splice> edit(const runtime::Pool& pool, std::string_view body) override;

  [[nodiscard]] bool reads_reply() const override { return inner_->reads_reply(); }
  void replied(const net::Head& reply, const runtime::Lease& lease) override;
  void append_fields(std::string& lines, const net::Head& reply) const override;
  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    return inner_->pass(piece, seen);
  }

  [[nodiscard]] wire::Problem explain(wire::Problem problem) const override {
    return inner_->explain(std::move(problem));
  }
  [[nodiscard]] ErrorReply error_reply(const wire::Problem& problem, std::string_view request_id) const override {
    return inner_->error_reply(problem, request_id);
  }
  [[nodiscard]] std::string error_event(const wire::Problem& problem) const override {
    return inner_->error_event(problem);
  }

 protected:
  PoolChoice pool_for(const Fingerprint& prompt, Pools except) override;
  net::Head& engine_request() { return request_; }
  // Takes the place of the call that the path chose.
  void reroute(Route route);
  [[nodiscard]] Hash with_prefix_aware_id(Hash key) const;
  void append_variant(std::string& lines) const;

 private:
  [[nodiscard]] Context inner_context() const {
    return {request_, context().snapshot, context().runtime, context().tenant, context().closed};
  }
  [[nodiscard]] std::optional<prompt::Splice> naming_component(std::string_view body) const;

  Destination destination_;
  net::Head request_;
  std::unique_ptr<Call> inner_;
  std::string_view variant_;            // that replied
  bool replaces_model_ = false;         // the body names another model than the component
  bool contradicts_component_ = false;  // and cannot be changed
};

}  // namespace warmroute::proxy
