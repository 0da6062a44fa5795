#include "features/model_lists/model_lists.hpp"

#include <algorithm>

namespace warmroute::features {
namespace {

constexpr Duration listing_timeout = 1s;
constexpr Duration quickest_restart = 20ms;

const runtime::ListedReplica* as_listed(const Request& request) {
  const pool::Lease& lease = request.lease();
  const auto replicas = request.snapshot->directory.replicas_of(lease.pool());
  const auto found = std::ranges::find(replicas, lease.backend()->key(), &runtime::ListedReplica::key);
  return found == replicas.end() || found->names.empty() ? nullptr : &*found;
}

// A probe publishes a list before its witness, so the witness is of this request's list unless there is a newer one.
bool is_the_probed_process(const Request& request) {
  const auto witness = request.lease().backend()->witness.get();
  return witness && request.snapshot == request.worker.snapshot() && witness->is_alive();
}

}  // namespace

bool may_have_changed(const Request& request) {
  if (request.prompt.model.empty() || request.lease().backend()->is_container) return false;
  if (Clock::now() < request.worker.confirmed_until(request.lease().backend())) return false;
  const runtime::ListedReplica* known = as_listed(request);
  // Some kinds take far longer to start than a probe takes to find them down. A replica that is down is tried only
  // when all are.
  const bool starts_slowly = known != nullptr && known->build.kind->starts_slowly;
  if (starts_slowly && request.lease().pool().health.any_usable(request.prompt.model)) return false;
  return !is_the_probed_process(request);
}

Task<bool> still_serves(const Request& request) {
  const auto backend = request.lease().backend();
  const auto confirm_for = [&](Duration time) { request.worker.confirmed_until(backend) = Clock::now() + time; };
  std::string fields;
  if (!backend->api_key.empty()) net::append_field(fields, "Authorization", "Bearer " + backend->api_key);
  // Not the worker's, which would keep this connection for a request that has not asked.
  net::Origin origin(backend->url, {}, backend->tls);
  const net::Origin::Fetch call{.target = "/v1/models", .fields = fields, .deadline = Clock::now() + listing_timeout};
  const auto reply = co_await origin.fetch(call);
  // A server that is this busy has not just started, and further requests should not wait for it too.
  if (!reply && reply.error() == net::Fault::timed_out) confirm_for(request.settings().probe_interval);
  if (!reply || reply->status >= 500) co_return true;  // as the request will find
  auto models = wire::parse_model_list(reply->body);
  if (models) engines::add_implied_names(*backend->build().kind, *models);
  const runtime::ListedReplica now(
      {.models = std::make_shared<const pool::ModelList>(models ? std::move(*models) : pool::ModelList())});
  const runtime::ListedReplica* known = as_listed(request);
  if (known == nullptr ? now.names.empty() : known->names == now.names && known->owner == now.owner) {
    confirm_for(quickest_restart);
    co_return true;
  }
  if (now.names.empty()) co_return true;

  const std::string& model = request.prompt.model;
  // Isolation was arranged for the engine that was known.
  if (request.caller.tenant != nullptr && known != nullptr && known->owner != now.owner) co_return false;
  if (now.lists(model)) co_return true;
  if (known != nullptr) co_return !known->lists(model) && known->names.front() == now.names.front();
  // It has joined since the request began, or has come up since its last probe.
  const runtime::Directory& directory = request.snapshot->directory;
  co_return !directory.lists(request.lease().pool(), model) &&
      directory.lists(request.lease().pool(), now.names.front());
}

}  // namespace warmroute::features
