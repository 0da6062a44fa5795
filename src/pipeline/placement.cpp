#include "pipeline/placement.hpp"

#include <tuple>

#include "apis/client_timeout.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "features/kv_binding/kv_binding.hpp"
#include "features/prefix_breakers/prefix_breakers.hpp"
#include "features/tenants/tenants.hpp"
#include "features/tracing/tracing.hpp"
#include "features/transfers/transfers.hpp"
#include "features/usage/usage.hpp"
#include "features/warming/warming.hpp"

namespace warmroute::pipeline {
namespace {

// The prompt has been hashed already, and a body's other members lie at its ends.
Hash identity_of(const Request& request) {
  const std::string_view body = request.body.bytes();
  const auto& blocks = request.prompt.blocks;
  const std::size_t end_bytes = std::min<std::size_t>(body.size(), 240);
  const Hash ends = chain(hash_bytes(body.substr(0, end_bytes)), hash_bytes(body.substr(body.size() - end_bytes)));
  return chain(chain(ends, body.size() + request.prompt.tenant), blocks.empty() ? 0 : blocks.back().hash);
}

// A held request keeps half of its time for the reply.
Time end_of_patience(const Request& request) {
  auto timeout = apis::client_timeout(*request.call);
  if (const Duration whole = request.limits().stream_timeout; request.prompt.stream && whole > Duration::zero()) {
    timeout = std::min(whole, timeout.value_or(whole));
  }
  return timeout ? request.started_at + (*timeout / 2) : never;
}

// What one pool needs of a request's body.
struct Preparation {
  Hash head_hash = 0;
  std::vector<Hash> token_marks;
  prompt::Splices edits;
  std::size_t repeatable_edits = 0;  // so many of them belong to the prompt, whoever sends it again
  bool hides_usage = false;
};

Preparation prepare(const Request& request, const pool::Pool& pool) {
  prompt::EditedBody body = request.body.edited();
  Preparation ready{.token_marks = features::token_marks_of(request, pool, body)};
  if (const std::uint32_t bytes = pool.hashed_head_bytes; bytes > 0) {
    ready.head_hash = request.call->head_hash(prompt_reader(), body.text(), bytes);
  }
  request.call->edit(pool, body);
  ready.repeatable_edits = body.splices().size();
  features::isolate(request, pool, body);
  ready.hides_usage = features::ask_for_usage(request, pool, body);
  ready.edits = std::move(body).splices();
  return ready;
}

}  // namespace

Task<> Placement::read_prompt() {
  const auto read = [this] { return request_.call->fingerprint(prompt_reader(), request_.body.edited().text()); };
  request_.prompt = co_await request_.body.read(read);
  request_.prompt.body_bytes = static_cast<std::uint32_t>(prompt::size_of(request_.body.bytes(), request_.body.edits));
  features::close_unguarded_pools(request_);
  features::mark_as_tenants(request_);
  if (request_.identity == 0) request_.identity = identity_of(request_);
}

// The first of the model's pools that has a replica which the upstream may use.
pool::Pool* Placement::choose_pool() {
  request_.report.record.phase = telemetry::Phase::admit;
  auto choice = features::choose_pool(request_, request_.prompt);
  if (!choice) {
    request_.fail(choice.error());
    return nullptr;
  }
  for (std::vector<const pool::Pool*> passed; choice && std::ranges::count(passed, *choice) == 0;) {
    if (const auto subset = upstream_.subset_of(**choice); !subset || !subset->empty()) return *choice;
    passed.push_back(*choice);
    choice = features::choose_pool(request_, request_.prompt, passed);
  }
  request_.fail({503, "no_replica", "No replica for this request is in the subset that the proxy has asked for."});
  return nullptr;
}

// Keeps the prompt to the replicas that may have it. False if there are none.
bool Placement::confine(pool::Pool& pool) {
  if (auto subset = upstream_.subset_of(pool); subset && !request_.prompt.confine_to(std::move(*subset))) return false;
  if (!search_ || !search_->is_for(pool, request_.prompt.model)) {
    if (auto search = features::ListSearch::begin(request_, pool)) search_ = std::move(search);
  }
  if (search_ && search_->is_for(pool, request_.prompt.model) && !search_->confine()) return false;
  return features::keep_apart(request_, pool) && features::keep_to_guarded(request_, pool);
}

Task<std::optional<core::Refusal>> Placement::try_pool(pool::Pool& pool) {
  request_.report.record.phase = telemetry::Phase::admit;
  request_.report.record.pool = pool.name;
  if (!confine(pool)) co_return core::Refusal::no_replica;
  const bool transfers_kv = pool.transfers_kv();
  if (transfers_kv) {
    const auto read_terms = [this] { return features::transfer_terms(request_, request_.body.bytes()); };
    const auto terms = co_await request_.body.read(read_terms);
    if (terms.refusal) co_return terms.refusal;
    request_.prompt.may_split = terms.may_split;
    request_.prompt.may_split_rooms = terms.may_split_rooms;
  }
  const auto read = [&] { return prepare(request_, pool); };
  Preparation ready = co_await request_.body.read(read);
  Fingerprint& prompt = request_.prompt;
  prompt.head_hash = ready.head_hash;
  prompt.token_marks = std::move(ready.token_marks);
  auto lease = pool::Lease::take(pool, prompt, {.route = request_.call->route().name, .read_at = request_.started_at});
  if (!lease) co_return lease.error();
  Attempt& attempt = request_.attempt;
  attempt.lease.emplace(std::move(*lease));
  attempt.edits = std::move(ready.edits);
  attempt.lasting_edits = attempt.edits.size();
  attempt.hides_usage = ready.hides_usage;

  request_.snapshot->directory.note_forwarded(pool, prompt.model);
  features::sample_for_prefix_breakers(request_);
  features::offer_for_warming(request_, std::span(attempt.edits).first(ready.repeatable_edits));
  const bool needs_blocks = transfers_kv || request_.worker.runtime().recorder() != nullptr ||
                            pool.kv_events.are_followed() || !upstream_.is_direct();
  if (!needs_blocks) prompt.blocks = std::vector<Block>();  // the index has them now
  co_return std::nullopt;
}

Task<bool> Placement::wait_in_queue() {
  request_.report.record.phase = telemetry::Phase::admit;
  Waits& waits = request_.waits;
  pool::Lease& lease = request_.lease();
  auto refusal = lease.take_turn(waits.turn.begin());
  // It may pass from the gate to the queue and back, and each has its own limit.
  for (bool has_time = true; has_time && !refusal && lease.waiting();) {
    const bool was_held = lease.is_held();
    const Time deadline = was_held ? end_of_patience(request_) : Clock::now() + request_.limits().queue_timeout;
    const features::Step span(request_);
    if (!waits.are_ended()) co_await waits.turn.event().wait(deadline);
    span.end_wait(was_held ? core::Wait::cache : core::Wait::replica);
    if (waits.client_left) co_return false;
    if (waits.is_cut_off) co_return request_.fail(apis::shutting_down());
    const bool is_late = Clock::now() >= deadline;
    if (was_held && is_late) lease.end_hold();
    refusal = lease.take_turn(waits.turn.begin());
    has_time = was_held || lease.is_held() || !is_late;
  }
  bool has_lease = !request_.lease().waiting();
  if (!has_lease) has_lease = co_await fall_back(core::Outcome::busy);
  if (has_lease) co_return true;
  request_.report.outcome = core::Outcome::busy;
  co_return request_.fail(apis::refused(refusal.value_or(core::Refusal::queue_timeout), request_.lease().pool().name));
}

// It moves within its pool, and with no blame on the replica that it leaves.
Task<bool> Placement::confirm_model() {
  const auto verdict = co_await search_->check();
  if (verdict == features::ListSearch::Verdict::send) co_return true;
  pool::Pool* pool = request_.snapshot->directory.pool_named(request_.lease().pool().name);
  bool has_moved = !search_->is_exhausted() && pool != nullptr;
  if (has_moved) has_moved = co_await replace_attempt(core::Outcome::cancelled, place_in(*pool));
  if (!has_moved) request_.fail(search_->failure());
  co_return false;
}

Task<bool> Placement::move_on(core::Outcome outcome) {
  if (request_.lease().move_on(outcome)) co_return true;
  const pool::Pool* failed = &request_.lease().pool();
  if (pool::Pool* pool = next_pool(outcome)) {
    const bool has_moved = co_await replace_attempt(outcome, place_in(*pool));
    if (has_moved) failed_pools_.push_back(failed);
    if (has_moved) co_return true;
  }
  if (outcome == core::Outcome::rejected) co_return false;
  co_return co_await fall_back(outcome);
}

// What a replica has answered goes only to a pool of the very same model.
pool::Pool* Placement::next_pool(core::Outcome outcome) {
  const runtime::Directory& directory = request_.snapshot->directory;
  if (directory.pools().size() == 1) return nullptr;
  auto failed = failed_pools_;
  failed.push_back(&request_.lease().pool());
  Fingerprint unread = request_.prompt.without_blocks();
  unread.subset.clear();
  const auto pool = features::choose_pool(request_, unread, failed);
  if (!pool || std::ranges::count(failed, *pool) > 0) return nullptr;
  const bool same_model = directory.lists(**pool, unread.model) && (*pool)->health.any_usable(unread.model);
  return same_model || outcome == core::Outcome::unreachable ? *pool : nullptr;
}

Task<bool> Placement::place_in(pool::Pool& pool) {
  co_await read_prompt();  // its blocks went to an index
  const auto refusal = co_await try_pool(pool);
  co_return !refusal;
}

Task<bool> Placement::fall_back(core::Outcome outcome) {
  if (fallback_ == nullptr || !fallback_->has_next() || request_.client.reply_began()) co_return false;
  const bool has_moved = co_await replace_attempt(outcome, fallback_->place_next());
  if (has_moved) failed_pools_.clear();
  co_return has_moved;
}

// Unless `placing` gets the request a new attempt, all stays as it was.
Task<bool> Placement::replace_attempt(core::Outcome outcome, Task<bool> placing) {
  Attempt failed = std::exchange(request_.attempt, Attempt());
  auto before = std::tuple(request_.prompt, request_.body.edits, request_.report.record.phase);
  const bool is_placed = co_await placing;
  if (is_placed) {
    failed.lease->finish(outcome, {});
    co_return true;
  }
  request_.attempt = std::move(failed);
  std::tie(request_.prompt, request_.body.edits, request_.report.record.phase) = std::move(before);
  co_return false;
}

}  // namespace warmroute::pipeline
