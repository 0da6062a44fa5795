#include "proxy/admission.hpp"

#include <tuple>

#include "prompt/usage_option.hpp"
#include "proxy/kv_binding.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/steps.hpp"

namespace warmroute::proxy {
namespace {

void hash_head(Request& request, const runtime::Pool& pool) {
  const auto bytes = pool.hashed_head_bytes();
  if (bytes > 0) request.prompt.head_hash = request.call->head_hash(request.worker.reader(), request.bytes(), bytes);
}

void sample_for_prefix_breakers(Request& request, runtime::Pool& pool) {
  if (!request.call->route().generates()) return;
  request.worker.prefix_breakers().offer(pool, request.bytes(), *request.snapshot->directory.traits(),
                                         request.started_at);
}

void offer_for_warming(const Request& request, runtime::Pool& pool) {
  const auto& end = request.lease->wanted_prefix();
  if (!end || request.record.attempts > 0) return;  // it has failed in another pool
  pool.warming().offer(request.call->route().api, request.bytes(), *end, request.lease->ticket());
}

std::optional<prompt::Splice> asking_for_usage(const Request& request, const runtime::Pool& pool) {
  // The finish events of several choices could not all wait for what the engine moves to its usage event.
  if (request.prompt.choices > 1) return std::nullopt;
  const bool wanted = pool.asks_for_usage() && request.prompt.stream && !request.prompt.blocks.empty();
  if (!wanted || !prompt::reports_usage_on_request(request.call->route().api)) return std::nullopt;
  return prompt::splice_to_ask_for_usage(request.bytes());
}

}  // namespace

runtime::Pool* Admission::choose_pool() {
  request_.record.phase = telemetry::Phase::admit;
  const auto pool = request_.call->choose_pool(request_.prompt, {});
  if (pool) return *pool;
  request_.fail(pool.error());
  return nullptr;
}

bool Admission::admit(runtime::Pool& pool) {
  request_.record.phase = telemetry::Phase::admit;
  const auto refusal = try_pool(pool);
  return !refusal || request_.fail(refused(*refusal, pool.name()));
}

bool Admission::confine(runtime::Pool& pool) {
  if (!search_ || !search_->is_for(pool, request_.prompt.model)) {
    if (auto search = ListSearch::begin(request_, pool)) search_ = std::move(search);
  }
  if (search_ && search_->is_for(pool, request_.prompt.model) && !search_->confine()) return false;
  return keep_apart(request_, pool) && keep_to_guarded(request_, pool);
}

net::Task<bool> Admission::confirm_model() {
  const auto verdict = co_await search_->check();
  if (verdict == ListSearch::Verdict::send) co_return true;
  if (search_->is_exhausted() || !admit_anew()) request_.fail(search_->failure());
  co_return false;
}

// In the same pool, and with no blame on the replica that it leaves.
bool Admission::admit_anew() {
  runtime::Pool* pool = request_.snapshot->directory.pool_named(request_.lease->pool().name());
  return try_elsewhere(core::Outcome::cancelled, [&] {
    undo_edits();
    request_.read_prompt();  // its blocks went to the index
    return pool != nullptr && !try_pool(*pool).has_value();
  });
}

std::optional<core::Refusal> Admission::try_pool(runtime::Pool& pool) {
  if (!confine(pool)) return core::Refusal::no_replica;
  hash_head(request_, pool);
  mark_token_ids(request_, pool);
  auto lease = pool.admit(request_.prompt, {.route = request_.call->route().name, .read_at = request_.started_at});
  if (!lease) return lease.error();
  request_.lease.emplace(std::move(*lease));

  request_.snapshot->directory.note_forwarded(pool, request_.prompt.model);
  sample_for_prefix_breakers(request_, pool);
  edit(request_.call->edit(pool, request_.bytes()));
  offer_for_warming(request_, pool);
  edit(isolating_edit(request_, pool));
  const auto for_usage = asking_for_usage(request_, pool);
  edit(for_usage);
  hides_usage_ = for_usage.has_value();

  const bool needs_blocks = request_.worker.runtime().recorder() != nullptr || pool.follows_kv_events();
  if (!needs_blocks) request_.drop_blocks();  // the index has them now
  return std::nullopt;
}

void Admission::edit(const std::optional<prompt::Splice>& splice) {
  if (splice) edits_.apply(*splice, request_.body.bytes);
}

void Admission::undo_edits() {
  edits_.undo(request_.body.bytes);
  hides_usage_ = false;
}

net::Task<bool> Admission::wait_in_queue() {
  request_.record.phase = telemetry::Phase::admit;
  auto& lease = request_.lease;
  auto refusal = lease->take_turn(request_.turn.begin());
  if (!refusal && lease->waiting()) {
    co_await request_.turn.event().wait(Clock::now() + request_.limits().queue_timeout);
    if (request_.client_left) co_return false;
    if (request_.is_cut_off) co_return request_.fail(shutting_down());
    refusal = lease->take_turn(nullptr);
  }
  if (!lease->waiting() || fall_back(core::Outcome::busy)) co_return true;
  request_.outcome = core::Outcome::busy;
  co_return request_.fail(refused(refusal.value_or(core::Refusal::queue_timeout), lease->pool().name()));
}

bool Admission::move_on(core::Outcome outcome) {
  if (request_.is_delivered_once && outcome != core::Outcome::unreachable) return false;
  if (request_.lease->retry(outcome) || request_.lease->requeue(outcome)) return true;
  return move_to_next_pool(outcome) || (outcome != core::Outcome::rejected && fall_back(outcome));
}

// What a replica has answered goes only to a pool of the very same model.
bool Admission::move_to_next_pool(core::Outcome outcome) {
  const runtime::Directory& directory = request_.snapshot->directory;
  if (directory.pools().size() == 1) return false;
  auto failed_pools = failed_pools_;
  failed_pools.push_back(&request_.lease->pool());
  Fingerprint unread = request_.prompt.without_blocks();
  unread.subset.clear();
  const auto pool = request_.call->choose_pool(unread, failed_pools);
  if (!pool || std::ranges::count(failed_pools, *pool) > 0) return false;
  const bool same_model = directory.lists(**pool, unread.model) && (*pool)->any_usable(unread.model);
  if (outcome != core::Outcome::unreachable && !same_model) return false;

  const bool moved = try_elsewhere(outcome, [&] {
    undo_edits();
    request_.read_prompt();  // its blocks went to the last pool's index
    return !try_pool(**pool).has_value();
  });
  if (moved) failed_pools_ = std::move(failed_pools);
  return moved;
}

bool Admission::fall_back(core::Outcome outcome) {
  if (fallback_ == nullptr || !fallback_->has_next() || request_.client.reply_began()) return false;
  const bool moved = try_elsewhere(outcome, [this] { return fallback_->admit_next(); });
  if (moved) failed_pools_.clear();
  return moved;
}

// Unless `admit` gets the request a new lease, all stays as it was.
bool Admission::try_elsewhere(core::Outcome outcome, const std::function<bool()>& admit) {
  runtime::Lease failed = std::move(*request_.lease);
  const std::string sent(request_.bytes());
  auto before = std::tuple(edits_, request_.prompt, hides_usage_);
  if (admit()) {
    failed.finish(outcome, {});
    return true;
  }
  request_.lease.emplace(std::move(failed));
  request_.body.bytes.truncate(0);
  request_.body.bytes.append(sent);
  std::tie(edits_, request_.prompt, hides_usage_) = std::move(before);
  return false;
}

}  // namespace warmroute::proxy
