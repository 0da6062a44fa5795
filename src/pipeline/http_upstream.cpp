#include "pipeline/http_upstream.hpp"

#include "features/model_lists/model_lists.hpp"

namespace warmroute::pipeline {

using core::Outcome;

Task<std::optional<Miss>> HttpUpstream::send(const apis::Forwarding& forwarding, Time deadline) {
  backend_ = request_.lease().backend();
  origin_ = &request_.worker.origin(backend_);
  const config::Limits& limits = request_.limits();
  origin_->set_limits({.connect_timeout = limits.connect_timeout, .idle_timeout = limits.backend_idle_timeout});
  // Only a new connection is sure not to be stale. A request that kills connections looks like a stale one each time.
  if (forwarding.is_repeatable && !has_resent_) connection_ = origin_->take_idle(request_.attempt.sent_at);
  const std::string_view whole = request_.body.bytes();
  std::vector<std::string_view> pieces;
  if (!request_.attempt.edits.empty()) pieces = prompt::pieces_of(whole, request_.attempt.edits);
  const auto body = pieces.empty() ? std::span<const std::string_view>(&whole, 1) : pieces;

  for (bool was_cut = false;; has_resent_ = was_cut = true) {
    if (!connection_) {
      const auto miss = co_await connect(was_cut);
      if (miss) co_return miss;
    }
    if (request_.waits.are_ended()) co_return Miss{.fault = net::Fault::interrupted, .outcome = Outcome::cancelled};
    apis::write_upstream_head(connection_->next_head(), request_.call->request(), forwarding, *origin_, *backend_);
    const auto answered = co_await connection_->exchange(body, deadline);
    if (answered) co_return std::nullopt;
    if (!connection_->proved_stale()) co_return Miss{.fault = answered.error(), .outcome = Outcome::broken};
    connection_ = nullptr;
  }
}

Task<std::optional<Miss>> HttpUpstream::connect(bool last_was_cut) {
  auto fresh = co_await origin_->connect();
  if (!fresh) {
    // Our own lack of descriptors says nothing of the replica.
    if (fresh.error() == net::Fault::no_descriptors)
      co_return Miss{.fault = fresh.error(), .outcome = Outcome::cancelled};
    co_return Miss{.fault = fresh.error(), .outcome = Outcome::unreachable, .died = last_was_cut};
  }
  connection_ = std::move(*fresh);
  if (features::may_have_changed(request_)) {
    const bool same = co_await features::still_serves(request_);
    if (!same) co_return Miss{.fault = net::Fault::refused, .outcome = Outcome::unreachable};
  }
  co_return std::nullopt;
}

// A connection in the middle of a reply is closed, which is how an engine learns to stop.
void HttpUpstream::close() {
  if (connection_) origin_->give_back(std::move(connection_), Clock::now());
}

}  // namespace warmroute::pipeline
