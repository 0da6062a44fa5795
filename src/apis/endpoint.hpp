#pragma once

#include <memory>
#include <string>

#include "apis/call.hpp"

namespace warmroute::apis {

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

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override;
  std::optional<PoolChoice> pin(Fingerprint& prompt, Pools except) override { return inner_->pin(prompt, except); }
  Hash head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) override;
  void edit(const pool::Pool& pool, prompt::EditedBody& body) override;
  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override;
  [[nodiscard]] wire::Problem explain(wire::Problem problem) const override {
    return inner_->explain(std::move(problem));
  }

 protected:
  PoolChoice pool_for(const Fingerprint& prompt, Pools except) override;
  net::Head& engine_request() { return request_; }
  // Takes the place of the call that the path chose.
  void reroute(Route route);
  [[nodiscard]] Hash with_prefix_aware_id(Hash key) const;

 private:
  void speak_as_inner();
  [[nodiscard]] Context inner_context() const {
    return {request_, context_.snapshot, context_.runtime, context_.caller};
  }
  [[nodiscard]] std::optional<prompt::Splice> naming_component(std::string_view body) const;

  Destination destination_;
  net::Head request_;
  std::unique_ptr<Call> inner_;
  bool replaces_model_ = false;         // the body names another model than the component
  bool contradicts_component_ = false;  // and cannot be changed
};

}  // namespace warmroute::apis
