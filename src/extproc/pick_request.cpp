// A Pick's way from the request's headers to telling Envoy where it goes.

#include "base/token_key.hpp"
#include "extproc/gaps.hpp"
#include "extproc/pick.hpp"
#include "prompt/usage_option.hpp"
#include "proxy/body_edits.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/credentials.hpp"
#include "proxy/fields.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/fields.hpp"
#include "proxy/tenants/screen.hpp"
#include "wire/prompt_tokens.hpp"

namespace warmroute::extproc {
namespace {

using telemetry::End;
using telemetry::Phase;

constexpr Duration look_up_poll = 5ms;

void edit(const std::optional<prompt::Splice>& splice, net::Body& body) {
  if (splice) proxy::BodyEdits().apply(*splice, body.bytes);
}

}  // namespace

net::Task<bool> Pick::read_head() {
  const auto first = co_await receive(Clock::now() + limits().head_timeout);
  if (!first) co_return refuse_unread(first.error());
  if (!first->has_request_headers()) co_return out_of_order("request_headers");
  auto head = head_of(first->request_headers(), limits().head_bytes_max);
  if (!head) co_return refuse_unread(head.error());
  request_ = std::move(*head);
  has_body_ = !first->request_headers().end_of_stream();
  subset_hint_ = subset_hint_of(*first);
  make_call();
  if (!is_full_duplex(*first)) co_return fail(wrong_body_mode(), End::gateway);
  if (!request_.target.starts_with('/')) co_return fail(proxy::bad_target(), End::gateway);
  co_return request_.content_length <= limits().body_bytes_max || refuse_unread(net::Fault::body_too_large);
}

net::Task<bool> Pick::read_body() {
  Time deadline;
  for (std::size_t progress_at_bytes = 0;;) {
    // A trickle is no progress, or it could hold its share of the budget for ever.
    if (const auto bytes = body_.bytes.size(); bytes >= progress_at_bytes) {
      progress_at_bytes = bytes + (bytes / 1000) + 1;
      deadline = Clock::now() + limits().body_timeout;
    }
    const auto next = co_await receive(deadline);
    if (!next) co_return refuse_unread(next.error());
    has_trailers_ = next->has_request_trailers();
    if (has_trailers_) co_return true;
    if (next->has_response_headers()) co_return envoy_left();  // it has given up, and answers by itself
    if (!next->has_request_body()) co_return out_of_order("request_body");
    const pb::Chunk& chunk = next->request_body();
    const std::size_t bytes = body_.bytes.size() + chunk.data().size();
    if (bytes > limits().body_bytes_max) co_return refuse_unread(net::Fault::body_too_large);
    if (!body_.claim.grow_to(bytes)) co_return refuse_unread(net::Fault::no_memory_for_body);
    body_.bytes.append(chunk.data());
    if (chunk.end_of_stream()) co_return true;
  }
}

bool Pick::refuse_unread(net::Fault fault) {
  if (fault == net::Fault::closed) return envoy_left();
  if (fault == net::Fault::interrupted) return fail(proxy::shutting_down(), End::gateway);
  const net::ServerLimits bounds{.head_bytes_max = limits().head_bytes_max,
                                 .body = {.bytes_max = limits().body_bytes_max}};
  return fail(proxy::unreadable_request(fault, bounds), End::gateway);
}

// Whether the request is one for an engine. A tenant's gets its salt here, so that the fingerprint covers it.
bool Pick::screen() {
  const auto tenant = proxy::authenticate(request_, body_.bytes.view(), settings());
  if (!tenant) return fail(tenant.error(), End::gateway);
  tenant_ = *tenant;
  if (tenant_ != nullptr) make_call();
  if (auto answer = call_->answer()) {
    if (!*answer) return fail(answer->error(), End::gateway);
    own_answer_ = std::move(**answer);
    return false;
  }
  if (auto refusal = proxy::refuse_control_path(call_->request(), settings().allow_paths)) {
    return fail(std::move(*refusal), End::gateway);
  }
  if (tenant_ == nullptr) return true;
  call_->read_route(worker_.reader, body_.bytes.view());
  const auto salting =
      proxy::screen(call_->request(), call_->route(), body_.bytes.view(), *tenant_, settings().allow_paths);
  if (!salting) return fail(salting.error(), End::gateway);
  edit(*salting, body_);
  return true;
}

void Pick::fingerprint() {
  record_.phase = Phase::fingerprint;
  prompt_ = call_->fingerprint(worker_.reader, body_.bytes.view());
  prompt_.body_bytes = static_cast<std::uint32_t>(body_.bytes.size());
  if (tenant_ != nullptr) proxy::assign(prompt_, call_->route().api, *tenant_);
  if (call_->route().generates() && prompt_.blocks.empty()) worker_.runtime.count_unreadable();
}

bool Pick::admit() {
  record_.phase = Phase::admit;
  if (auto refusal = refuse_proxy_only(prompt_.model, settings())) return fail(std::move(*refusal), End::gateway);
  if (tenant_ != nullptr && tenant_->max_model_units > 0) {
    const Duration wait = worker_.runtime.tenant_caps().check(tenant_->id(), Clock::now());
    if (wait > Duration::zero()) return fail(proxy::over_cap(*tenant_, wait), End::gateway);
  }
  const auto choice = choose_pool();
  if (!choice) return fail(choice.error(), End::gateway);
  pool_ = *choice;

  const std::string_view body = body_.bytes.view();
  if (const auto bytes = pool_->hashed_head_bytes()) prompt_.head_hash = call_->head_hash(worker_.reader, body, bytes);
  if (prompt_.token_ids && pool_->follows_kv_events() && !wire::has_hidden_cache_keys(body)) {
    prompt_.token_marks = marks_of(wire::read_token_ids(body));
  }
  auto lease = pool_->admit(prompt_, {.route = call_->route().name, .read_at = started_at_});
  if (!lease) return fail(proxy::refused(lease.error(), pool_->name()), End::gateway);
  lease_.emplace(std::move(*lease));
  if (call_->route().generates()) worker_.prefix_breakers.offer(*pool_, body, started_at_);
  edit_body(*pool_);
  return true;
}

// The first of the model's pools that has a replica in the subset.
proxy::Call::PoolChoice Pick::choose_pool() {
  auto choice = call_->choose_pool(prompt_, {});
  if (!choice || !subset_hint_) return choice;
  for (std::vector<const runtime::Pool*> passed; choice && std::ranges::count(passed, *choice) == 0;
       choice = call_->choose_pool(prompt_, passed)) {
    prompt_.subset = worker_.addresses.keys_at(**choice, *subset_hint_);
    if (!prompt_.subset.empty()) return choice;
    passed.push_back(*choice);
  }
  return wire::Problem{503, "no_replica", "No replica for this request is in the subset that the proxy has asked for."};
}

void Pick::edit_body(runtime::Pool& pool) {
  const prompt::Api api = call_->route().api;
  edit(call_->edit(pool, body_.bytes.view()), body_);
  if (const auto& end = lease_->wanted_prefix()) pool.warming().offer(api, body_.bytes.view(), *end);
  if (const auto* own = call_->settings_of(pool); tenant_ != nullptr && own != nullptr && !own->send_cache_salt) {
    edit(prompt::splice_to_remove(body_.bytes.view(), proxy::salt_key), body_);
  }
  if (pool.asks_for_usage() && prompt_.stream && !prompt_.blocks.empty() && prompt::reports_usage_on_request(api)) {
    const auto splice = prompt::splice_to_ask_for_usage(body_.bytes.view());
    hides_usage_ = splice.has_value();
    edit(splice, body_);
  }
}

net::Task<bool> Pick::wait_in_queue() {
  auto refusal = lease_->take_turn(channel_.waker());
  if (!refusal && lease_->waiting()) {
    const auto woken = co_await channel_.sleep(Clock::now() + limits().queue_timeout);
    if (!woken && woken.error() != net::Fault::timed_out) co_return refuse_unread(woken.error());
    refusal = lease_->take_turn(nullptr);
  }
  if (!lease_->waiting()) co_return true;
  outcome_ = core::Outcome::busy;
  co_return fail(proxy::refused(refusal.value_or(core::Refusal::queue_timeout), pool_->name()), End::gateway);
}

// A replica whose name has no address is passed over, as one that cannot be reached.
net::Task<bool> Pick::find_destination() {
  for (;;) {
    if (lease_->waiting()) {
      const bool granted = co_await wait_in_queue();
      if (!granted) co_return false;
    }
    auto address = worker_.addresses.of(*lease_->backend());
    for (const Time deadline = Clock::now() + limits().connect_timeout; !address && Clock::now() < deadline;) {
      co_await net::sleep_for(look_up_poll);
      address = worker_.addresses.of(*lease_->backend());
    }
    if (address && !address->host.empty()) {
      destination_ = to_string(*address);
      co_return true;
    }
    if (lease_->retry(core::Outcome::unreachable) || lease_->requeue(core::Outcome::unreachable)) continue;
    outcome_ = core::Outcome::unreachable;
    co_return fail(proxy::no_connection(replica_name(), net::Fault::unresolved), End::replica);
  }
}

net::Task<bool> Pick::send_request() {
  const runtime::Backend& backend = *lease_->backend();
  const Time now = Clock::now();
  record_.phase = Phase::connect;
  record_.attempts = 1;
  first_byte_by_ = now + (prompt_.stream ? limits().stream_first_byte_timeout : limits().plain_first_byte_timeout);
  lease_->note_sent(now);
  const prompt::Api api = call_->route().api;
  if (!backend.kv_events.empty() && (api == prompt::Api::chat || api == prompt::Api::completions)) {
    lease_->bind_later(prompt_, body_.bytes.view(), /*open_ended=*/api == prompt::Api::completions);
  }

  const proxy::Forwarding forwarding{.target = call_->target(backend),
                                     .body_bytes = body_.bytes.size(),
                                     .uncompressed = tenant_ != nullptr || hides_usage_ || call_->reads_reply(),
                                     .without_credentials = proxy::withholds_credentials(request_, settings())};
  const std::string head = proxy::upstream_head(call_->request(), forwarding, net::Origin(backend.url, {}), backend);
  bool sent = co_await send(route_request(request_, head, destination_));
  if (sent && has_body_) sent = co_await send_body(Side::request, body_.bytes.view(), /*last=*/!has_trailers_);
  if (sent && has_trailers_) sent = co_await send(pass_trailers(Side::request));
  if (tenant_ == nullptr) body_ = {};  // a tenant's tells which salt to hide in an error
  co_return sent || envoy_left();
}

}  // namespace warmroute::extproc
