#include "extproc/pick.hpp"

#include <algorithm>

#include "extproc/gaps.hpp"
#include "extproc/return_trip.hpp"
#include "proxy/body_coding.hpp"
#include "proxy/control_paths.hpp"
#include "proxy/crash_guard.hpp"
#include "proxy/credentials.hpp"
#include "proxy/fields.hpp"
#include "proxy/finish.hpp"
#include "proxy/intake.hpp"
#include "proxy/kv_binding.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/problems.hpp"
#include "proxy/replica_check.hpp"
#include "proxy/stale_lists.hpp"
#include "proxy/tenants/steps.hpp"

namespace warmroute::extproc {
namespace {

constexpr Duration look_up_poll = 5ms;

wire::Problem wrong_replica() {
  return {503, "destination_ignored",
          "Envoy sent the request to a replica of another model. Its cluster must use only the destination that the "
          "picker gives, with no fallback to other hosts."};
}

}  // namespace

Pick::Pick(proxy::Worker& worker, Addresses& addresses, Channel& channel)
    : addresses_(addresses), channel_(channel), envoy_(channel, worker.server_limits()), request_(worker, envoy_) {
  request_.interrupt = [&channel] { channel.interrupt(); };
}

net::Task<> Pick::run() {
  bool going = co_await read();
  going = going && screen();
  if (going && proxy::has_coded_body(request_)) going = co_await proxy::decode_body(request_);
  going = going && proxy::screen_for_tenant(request_) && read_prompt();
  if (going) going = co_await admit();
  if (going) going = co_await find_destination();
  if (going && proxy::any_crash_suspects(request_)) going = co_await proxy::clear_of_crashes(request_);
  if (going) co_await forward();
  if (request_.problem) proxy::note_for_crashes(request_, {.outcome = request_.outcome});
  co_await proxy::finish(request_);
}

net::Task<bool> Pick::read() {
  const auto head = co_await envoy_.read_head();
  request_.started_at = Clock::now();
  request_.snapshot = request_.worker.snapshot();
  const bool is_usable = head && envoy_.is_full_duplex() && envoy_.request().target.starts_with('/');
  if (!is_usable) {
    request_.make_call();
    if (!head) co_return refuse_unread(head.error());
    co_return request_.fail(envoy_.is_full_duplex() ? proxy::bad_target() : wrong_body_mode());
  }
  if (!proxy::check_caller(request_)) co_return false;
  auto body = co_await envoy_.read_body(request_.tenant == nullptr ? 0 : request_.tenant->id());
  request_.started_at = Clock::now();
  if (!body) co_return refuse_unread(body.error());
  request_.body = std::move(*body);
  co_return proxy::confirm_caller(request_);
}

bool Pick::refuse_unread(net::Fault fault) {
  if (settle_without_reply(request_, fault)) return false;
  if (request_.is_cut_off) return request_.fail(proxy::shutting_down());
  return request_.fail(proxy::unreadable_request(fault, request_.worker.server_limits()));
}

// Whether the request is one for an engine.
bool Pick::screen() {
  if (auto answer = request_.call->answer()) {
    if (!*answer) return request_.fail(answer->error());
    request_.own_answer = std::move(**answer);
    return false;
  }
  const auto refusal = proxy::refuse_control_path(request_.call->request(), request_.settings().allow_paths);
  return !refusal || request_.fail(*refusal);
}

bool Pick::read_prompt() {
  request_.read_prompt();
  blocks_ = request_.prompt.blocks;
  if (blocks_.empty() && request_.call->route().generates()) request_.worker.runtime().count_unreadable();
  request_.record.phase = telemetry::Phase::admit;
  if (const auto refusal = refuse_proxy_only(request_.prompt.model, request_.settings()))
    return request_.fail(*refusal);
  return proxy::within_cap(request_);
}

net::Task<bool> Pick::admit() {
  pool_ = choose_pool();
  if (pool_ == nullptr) {
    const bool found = co_await proxy::look_for_model(request_);
    if (!found) co_return false;
    blocks_ = request_.prompt.blocks;
    pool_ = choose_pool();
  }
  if (request_.prompt.pinned_to != 0) blocks_.clear();
  co_return pool_ != nullptr&& admission_.admit(*pool_);
}

// The first of the model's pools that has a replica in the subset.
runtime::Pool* Pick::choose_pool() {
  runtime::Pool* pool = admission_.choose_pool();
  if (pool == nullptr || !envoy_.subset_hint()) return pool;
  for (std::vector<const runtime::Pool*> passed; pool != nullptr && std::ranges::count(passed, pool) == 0;) {
    request_.prompt.subset = addresses_.keys_at(*pool, *envoy_.subset_hint());
    if (!request_.prompt.subset.empty()) return pool;
    passed.push_back(pool);
    const auto next = request_.call->choose_pool(request_.prompt, passed);
    pool = next ? *next : nullptr;
  }
  request_.fail({503, "no_replica", "No replica for this request is in the subset that the proxy has asked for."});
  return nullptr;
}

net::Task<std::optional<net::Fault>> Pick::resolve_destination() {
  const runtime::Backend& backend = *request_.lease->backend();
  auto address = addresses_.of(backend);
  for (const Time end = Clock::now() + request_.limits().connect_timeout; !address && Clock::now() < end;) {
    co_await net::sleep_for(look_up_poll);
    address = addresses_.of(backend);
  }
  if (!address || address->host.empty()) co_return net::Fault::unresolved;
  // Envoy does not say when it makes a new connection.
  bool fit = proxy::is_still_apart(request_);
  if (fit && proxy::may_have_changed(request_)) fit = co_await proxy::still_serves(request_);
  if (!fit) co_return net::Fault::refused;
  destination_ = to_string(*address);
  co_return std::nullopt;
}

// A replica whose name has no address, or that has another model by now, is passed over, as one that cannot be reached.
net::Task<bool> Pick::find_destination() {
  runtime::Lease& lease = *request_.lease;
  for (;;) {
    if (lease.waiting()) {
      request_.watch_client();
      if (request_.client_left) co_return false;
      const bool granted = co_await admission_.wait_in_queue();
      envoy_.on_hangup(nullptr);
      if (!granted) co_return false;
    }
    if (const auto refusal = refuse_to_tell_key(request_)) co_return request_.fail(*refusal);
    if (admission_.doubts_model()) {
      const bool stays = co_await admission_.confirm_model();
      if (request_.problem) co_return false;
      if (!stays) continue;
    }
    const auto fault = co_await resolve_destination();
    if (!fault) co_return true;
    request_.outcome = core::Outcome::unreachable;
    if (!lease.retry(request_.outcome) && !lease.requeue(request_.outcome)) {
      co_return request_.fail(proxy::no_connection(lease.backend()->name, *fault), telemetry::End::replica);
    }
    request_.outcome = core::Outcome::cancelled;
  }
}

net::Task<> Pick::forward() {
  request_.record.phase = telemetry::Phase::connect;
  request_.record.attempts = 1;
  request_.lease->note_sent(Clock::now());
  proxy::bind_to_tokens(request_);
  const runtime::Backend& backend = *request_.lease->backend();
  const proxy::Call& call = *request_.call;
  const proxy::Forwarding forwarding{
      .target = call.target(backend),
      .body_bytes = request_.bytes().size(),
      .uncompressed = request_.reads_reply() || admission_.hides_usage(),
      .without_credentials = proxy::withholds_credentials(envoy_.request(), request_.settings()),
      .may_use_key = proxy::is_vouched_for(request_)};
  const std::string head = proxy::upstream_head(call.request(), forwarding, net::Origin(backend.url), backend);

  ReturnTrip trip(request_, envoy_, channel_);
  const auto sent = co_await envoy_.send_request(head, request_.bytes(), destination_);
  if (!sent) {
    request_.note_client_left();
    co_return;
  }
  if (request_.tenant == nullptr) request_.body = {};  // a tenant's tells which salt to hide in an error
  const auto reply = co_await trip.await_head();
  if (!reply) co_return;
  if (is_other_models(reply->served_by)) {
    request_.fail(wrong_replica());
    co_return;
  }
  follow_envoy_to(reply->served_by);
  blocks_ = std::vector<Block>();
  co_await trip.relay(*reply, admission_.hides_usage());
}

// Whether Envoy has used a replica that is known to lack the model.
bool Pick::is_other_models(const std::string& served) {
  const runtime::Directory& directory = request_.snapshot->directory;
  const std::string& model = request_.prompt.model;
  if (served.empty() || served == destination_ || !directory.lists(*pool_, model)) return false;
  bool lists_others = false;
  for (const auto& pool : directory.pools()) {
    const auto keys = addresses_.keys_at(*pool, std::span(&served, 1));
    for (const runtime::ListedReplica& replica : directory.replicas_of(*pool)) {
      if (!std::ranges::binary_search(keys, replica.key)) continue;
      if (replica.lists(model)) return false;
      lists_others = lists_others || !replica.names.empty();
    }
  }
  return lists_others;
}

// Envoy may overrule us. The load and the prefix then belong to the replica that it chose, if that is the pool's.
void Pick::follow_envoy_to(const std::string& served) {
  if (served.empty() || served == destination_) return;
  Fingerprint prompt = request_.prompt.without_blocks();
  prompt.blocks = std::move(blocks_);
  prompt.subset = addresses_.keys_at(*pool_, std::span(&served, 1));
  if (std::ranges::binary_search(prompt.subset, request_.lease->backend()->key())) return;
  request_.lease.reset();
  if (prompt.subset.empty()) return;
  auto lease = pool_->admit(prompt, {.route = request_.call->route().name, .read_at = request_.started_at});
  if (lease && !lease->waiting()) request_.lease.emplace(std::move(*lease));
}

}  // namespace warmroute::extproc
