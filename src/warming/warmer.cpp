#include "warming/warmer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/plausible_usage.hpp"
#include "core/events/bindings.hpp"

#include "warming/request_text.hpp"

namespace warmroute::warming {
namespace {

using Membership = core::Replica::Membership;

// A refresh waits its turn at the engine, so it has to leave before the prefix is at the very bottom.
constexpr double refresh_depth = 0.93;
constexpr double refresh_wait_seconds_max = 2.0;
constexpr std::uint32_t orders_per_replica_max = 4;
// Even a whole hit computes its last page.
constexpr double request_cost_bytes = 32 * nominal_bytes_per_token;
// What can be saved up, so that a quiet hour does not pay for a storm.
constexpr double credit_bytes_max = 4 << 20;
// Some losses go unseen, such as that of a llama.cpp slot.
constexpr Duration declared_check_interval = 1min;
constexpr Duration joining_time = 1min;
// A prefix with this much of one replica's share of requests will soon be asked of a new replica.
constexpr double hot_share = 0.25;
// Our own closing turn, and the error of placing a prefix's end among tokens.
constexpr std::uint32_t unshared_tokens_max = 64;
// Events may trail the reply to a load.
constexpr Duration event_delay = 1s;
constexpr Duration backoff_min = 500ms;
constexpr std::uint32_t backoff_doublings_max = 7;

Backoff after_attempt(Backoff backoff, bool served, Time now) {
  if (served) return {};
  return {.until = now + (backoff_min * (1U << std::min(backoff.failures, backoff_doublings_max))),
          .failures = backoff.failures + 1};
}

// What the engine's own events say is gone from every tier. Estimates cannot see other clients' traffic evict it.
std::uint32_t evicted_bytes(core::KvFeed* feed, const Request& request, Time now) {
  if (feed == nullptr || feed->state() != core::FeedState::live) return 0;
  const core::BoundHead head = feed->head_of(request.prompt);
  const std::uint32_t held_tokens = feed->look(request.prompt, head, {}, {}, now).cached_tokens;
  if (held_tokens + feed->status().block_tokens + unshared_tokens_max >= head.tokens) return 0;
  const double held_bytes = static_cast<double>(head.bytes) * held_tokens / head.tokens;
  const std::uint32_t known_bytes = std::min(head.bytes, request.prefix.back().end_bytes);
  return static_cast<std::uint32_t>(std::max(0.0, known_bytes - held_bytes));
}

}  // namespace

void Warmer::set_automatic(bool automatic, std::size_t text_bytes_max) {
  if (!automatic) {
    found_.reset();
    return;
  }
  if (!found_) found_ = StaticParts();
  found_->set_text_bytes_max(text_bytes_max);
}

Warmer::Declared* Warmer::find_declared(const Request& request) {
  const auto found = std::ranges::find(declared_, request.prefix.back(),
                                       [](const Declared& each) { return each.request->prefix.back(); });
  return found == declared_.end() ? nullptr : &*found;
}

std::optional<std::uint64_t> Warmer::declare(SharedRequest request, Origin origin) {
  if (Declared* known = find_declared(*request)) {
    if (known->request->body != request->body) {
      known->proven = false;
      casualties_.forget_if([known](Hash subject) { return subject == known->id; });
    }
    known->request = std::move(request);
    if (origin == Origin::settings) known->origin = origin;
    return known->id;
  }
  if (std::cmp_greater_equal(std::ranges::count(declared_, origin, &Declared::origin), declared_max)) {
    return std::nullopt;
  }
  declared_.push_back({.id = ++last_id_, .origin = origin, .request = std::move(request)});
  return last_id_;
}

void Warmer::declare_only(const std::vector<SharedRequest>& from_settings) {
  std::erase_if(declared_, [&](const Declared& each) {
    const auto is_same = [&](const SharedRequest& other) { return other->prefix == each.request->prefix; };
    return each.origin == Origin::settings && std::ranges::none_of(from_settings, is_same);
  });
  for (const SharedRequest& request : from_settings) declare(request, Origin::settings);
}

void Warmer::reread_declared(const prompt::Models& models) {
  for (Declared& declared : declared_) declared.request = reread(declared.request, models);
}

bool Warmer::withdraw(std::uint64_t id) {
  return std::erase_if(declared_, [id](const Declared& each) { return each.id == id; }) > 0;
}

void Warmer::suspect_restart(core::ReplicaId replica) {
  for (Declared& declared : declared_) declared.copies[replica].loaded_at.reset();
  casualties_.replica_fell(router_.fleet()[replica].key);
}

std::optional<Block> Warmer::note(const Fingerprint& prompt, Time now) {
  if (!in_use() || prompt.blocks.empty()) return std::nullopt;
  const core::Match& match = router_.look_up(prompt.blocks);
  std::uint32_t held_bytes = 0;
  for (const core::Reach& reach : match.reach) held_bytes = std::max(held_bytes, reach.hoped_bytes);
  sent_bytes_ += prompt.size_bytes;
  // The least that it can cost, so the budget holds whatever replies report.
  credit_bytes_ = std::min(credit_bytes_max, credit_bytes_ + (budget_share * (prompt.size_bytes - held_bytes)));
  if (!found_ || prompt.pinned_to != 0 || prompt.continues != 0) return std::nullopt;
  return found_->note(prompt, match, router_, now);
}

void Warmer::supply(SharedRequest request) {
  if (found_) found_->supply(std::move(request));
}

std::vector<Order> Warmer::plan(Time now) {
  if (!in_use()) return {};
  first_planned_at_ = std::min(first_planned_at_, now);
  casualties_.age(now);
  casualties_.forget_if([this](Hash subject) {
    return std::ranges::count(declared_, subject, &Declared::id) == 0 && (!found_ || found_->find(subject) == nullptr);
  });
  follow_fleet(now);
  const bool reviewed = found_ && found_->review(router_, now);
  if (router_.waiting() > 0) return {};
  for (Declared& declared : declared_) {
    // No other gateway knows what was declared on this one's admin port.
    if (!standby_ || declared.origin == Origin::admin) plan_declared(declared, now);
  }
  if (found_ && !standby_) {
    for (Part* part : found_->ranked()) {
      if (reviewed || (part->worth_keeping && sent_bytes_ >= part->look_at_bytes)) plan_found(*part, now);
    }
  }
  return std::exchange(orders_, {});
}

void Warmer::follow_fleet(Time now) {
  sites_.resize(router_.fleet().size());
  for (core::ReplicaId id = 0; id < sites_.size(); ++id) {
    const core::Replica& replica = router_.fleet()[id];
    Site& site = sites_[id];
    if (site.key == replica.key && site.era == replica.learner.era() && replica.health.alive(now)) continue;
    site = {.key = replica.key, .era = replica.learner.era(), .empty_at = now, .orders = site.orders};
    suspect_restart(id);
    for (Declared& declared : declared_) declared.copies[id].backoff = {};  // the new process has refused nothing
  }
}

Warmer::Standing Warmer::standing(const Request& request, const core::Match& match, core::ReplicaId replica) const {
  const std::uint32_t bytes = request.prefix.back().end_bytes;
  const core::Reach reach = match.reach[replica];
  if (reach.hoped_bytes < bytes) return {.missing_bytes = bytes - reach.held_bytes};
  const double limit = refresh_depth * static_cast<double>(router_.index().cache(replica).capacity_bytes());
  const core::Footprint footprint = router_.index().footprint(replica);
  if (footprint.spans.empty() || footprint.spans.back().state == core::Footprint::State::pinned) {
    return {.headroom_bytes = limit};
  }
  const core::Footprint::Span& last = footprint.spans.back();
  // One at the very top has nothing to gain, however much of the cache it fills.
  const double headroom = limit - static_cast<double>(last.depth_bytes + last.end_bytes - last.start_bytes);
  const bool on_top = static_cast<double>(last.depth_bytes) < (1 - refresh_depth) * limit;
  return {.missing_bytes = bytes - reach.held_bytes, .headroom_bytes = on_top ? std::max(headroom, 1.0) : headroom};
}

void Warmer::plan_declared(Declared& declared, Time now) {
  const Request& request = *declared.request;
  for (const core::ReplicaId replica : router_.fleet().serving(request.prompt.model)) {
    Copy& copy = declared.copies[replica];
    if (copy.in_flight || now < copy.backoff.until) continue;
    Standing stands = standing(request, router_.look_up(request.prefix), replica);
    if (copy.loaded_at && now >= *copy.loaded_at + event_delay) {
      const std::uint32_t evicted = evicted_bytes(router_.kv_feeds().find(replica), request, now);
      stands.missing_bytes = std::max(stands.missing_bytes, evicted);
    }
    const bool safe = stands.missing_bytes == 0 && stands.headroom_bytes > 0;
    if (copy.loaded_at && safe && now < *copy.loaded_at + declared_check_interval) continue;
    if (!may_risk(declared)) return;
    // There is no prefill to take a share of before the first request, so a first load is outside the budget.
    const Order order{.replica = replica,
                      .request = declared.request,
                      .subject = declared.id,
                      .declared = true,
                      .on_budget = copy.loaded_at.has_value()};
    copy.in_flight = send(order, stands.missing_bytes, now);
  }
}

// Until an engine has served a prefix, and again once one has broken under it, each load may cost an engine.
bool Warmer::may_risk(const Declared& declared) const {
  const std::size_t casualties = casualties_.of(declared.id);
  if (declared.proven && casualties == 0) return true;
  const auto loads = std::ranges::count_if(declared.copies, [](const auto& entry) { return entry.second.in_flight; });
  return casualties + static_cast<std::size_t>(loads) < Casualties::allowed;
}

void Warmer::plan_found(Part& part, Time now) {
  if (part.in_flight || now < part.backoff.until) return;
  const core::Match& match = router_.look_up(part.request->prefix);
  std::optional<Standing> best;
  bool on_leaving_replica = false;
  for (core::ReplicaId replica = 0; replica < sites_.size(); ++replica) {
    if (match.reach[replica].hoped_bytes < part.end.end_bytes) continue;
    const Standing stands = standing(*part.request, match, replica);
    if (stands.missing_bytes > 0 || evicted_bytes(router_.kv_feeds().find(replica), *part.request, now) > 0) continue;
    if (router_.fleet()[replica].membership != Membership::active) {
      on_leaving_replica = true;
    } else if (!best || stands.headroom_bytes > best->headroom_bytes) {
      best = stands;
      part.home = replica;
    }
  }
  part.look_at_bytes = best ? sent_bytes_ + best->headroom_bytes : std::numeric_limits<double>::infinity();
  if (!best) part.home.reset();
  if (!part.worth_keeping) return;
  if (best && best->headroom_bytes <= 0) {
    part.in_flight = send({.replica = *part.home, .request = part.request, .subject = part.end.hash}, 0, now);
  } else {
    place_elsewhere(part, match, !best && on_leaving_replica, now);
  }
}

// Hands over a prefix that only a draining replica holds, and gives a joining replica those that are hot or homeless.
void Warmer::place_elsewhere(Part& part, const core::Match& match, bool orphaned, Time now) {
  const auto serving = router_.fleet().serving(part.request->prompt.model);
  const bool hot =
      part.reuses_per_second * static_cast<double>(serving.size()) >= hot_share * found_->requests_per_second();
  if (part.home && !hot) return;
  std::optional<core::ReplicaId> target;
  const auto pressure = [this](core::ReplicaId replica) {
    const core::ShadowCache& cache = router_.index().cache(replica);
    return std::pair(cache.used_share(), cache.oldest_use());
  };
  for (const core::ReplicaId replica : serving) {
    const bool joining = sites_[replica].empty_at > first_planned_at_ &&
                         now < sites_[replica].empty_at + joining_time && pressure(replica).first < 0.5;
    if (!(orphaned || joining) || !has_time_for(replica, /*load=*/true, now)) continue;
    if (router_.fleet()[replica].health.on_trial()) continue;
    if (standing(*part.request, match, replica).missing_bytes == 0) continue;
    if (!target || pressure(replica) < pressure(*target)) target = replica;
  }
  if (!target) return;
  const std::uint32_t missing_bytes = part.end.end_bytes - match.reach[*target].held_bytes;
  part.in_flight = send({.replica = *target, .request = part.request, .subject = part.end.hash}, missing_bytes, now);
  // The rest need not wait for the next review.
  part.look_at_bytes = 0;
}

// A load needs a replica with no prefill to do. A refresh computes next to nothing, and yields only to a backlog.
bool Warmer::has_time_for(core::ReplicaId replica, bool load, Time now) const {
  const core::Replica& state = router_.fleet()[replica];
  if (!state.health.usable(now) || (state.health.on_trial() && state.load.in_flight() > 0)) return false;
  const std::uint32_t slots = router_.index().cache(replica).slots();
  if (slots > 0 && state.load.in_flight() >= slots) return false;
  if (sites_[replica].orders >= (load || slots > 0 ? 1 : orders_per_replica_max)) return false;
  return state.load.queued_work(now) <= (load ? 0 : refresh_wait_seconds_max * state.load.work_per_second());
}

bool Warmer::send(Order order, std::uint32_t missing_bytes, Time now) {
  const Request& request = *order.request;
  order.expected_bytes = request_cost_bytes + missing_bytes;
  // A replica that crashed under load comes back on trial, and still needs its first loads.
  const bool on_trial = router_.fleet()[order.replica].health.on_trial();
  if (order.on_budget && (on_trial || credit_bytes_ < order.expected_bytes)) return false;
  if (!has_time_for(order.replica, missing_bytes > 0, now)) return false;
  const Hash replica_key = router_.fleet()[order.replica].key;
  if (casualties_.of(order.subject) >= Casualties::allowed || casualties_.is_watching(order.subject, replica_key)) {
    return false;
  }
  Fingerprint prompt = request.prompt;
  prompt.pinned_to = replica_key;
  const core::Admission admission = router_.submit(prompt, now);
  if (!admission.grant) {
    router_.cancel(admission.ticket, now);
    return false;
  }
  order.ticket = admission.ticket;
  order.sent_at = now;
  if (order.on_budget) credit_bytes_ -= order.expected_bytes;
  ++sites_[order.replica].orders;
  orders_.push_back(std::move(order));
  return true;
}

void Warmer::note_casualty(const Order& order, bool certain, Time now) {
  casualties_.note(order.subject, router_.fleet()[order.replica].key, certain, now);
}

std::uint32_t Warmer::finish(const Order& order, bool served, const Usage& reported, Time now) {
  const Usage usage = plausible(reported, {.prompt_bytes = order.request->prompt.size_bytes}, now - order.sent_at);
  if (served) casualties_.acquit(order.subject, router_.fleet()[order.replica].key);
  const core::CacheLearner& learner = router_.fleet()[order.replica].learner;
  const bool undisturbed = sites_[order.replica].era == learner.era();
  // Whatever went wrong, our own request is no reason to eject a replica.
  router_.finish(order.ticket, served ? core::Outcome::served : core::Outcome::rejected, usage, now);
  --sites_[order.replica].orders;
  if (Declared* declared = order.declared ? find_declared(*order.request) : nullptr) {
    Copy& copy = declared->copies[order.replica];
    copy.in_flight = false;
    copy.backoff = after_attempt(copy.backoff, served, now);
    if (served) copy.loaded_at = now;
    declared->proven = declared->proven || (served && declared->request->body == order.request->body);
    // What its own reply has taught us of an empty cache is no further restart.
    if (served && !order.on_budget && undisturbed) sites_[order.replica].era = learner.era();
  }
  if (Part* part = found_ && !order.declared ? found_->find(order.request->prefix.back().hash) : nullptr) {
    part->in_flight = false;
    part->backoff = after_attempt(part->backoff, served, now);
  }
  if (!served) return 0;
  const double token_bytes = learner.bytes_per_token();
  if (!usage.prompt_tokens || !usage.cached_tokens) {
    const auto expected = static_cast<std::uint32_t>(std::lround(order.expected_bytes / token_bytes));
    return std::min(expected, usage.prompt_tokens.value_or(expected));
  }
  const std::uint32_t tokens = *usage.prompt_tokens - std::min(*usage.cached_tokens, *usage.prompt_tokens);
  if (order.on_budget)
    credit_bytes_ -= std::clamp((tokens * token_bytes) - order.expected_bytes, 0.0, credit_bytes_max);
  return tokens;
}

Barred Warmer::barred() const {
  Barred barred;
  for (const Hash subject : casualties_.barred()) {
    if (std::ranges::count(declared_, subject, &Declared::id) > 0) {
      barred.declared.push_back(subject);
    } else if (found_ && subject > last_id_) {
      ++barred.found;
    }
  }
  return barred;
}

Status Warmer::status() const {
  Status status{.automatic = found_.has_value(), .standby = standby_};
  for (const Declared& each : declared_) {
    status.declared.push_back({.id = each.id,
                               .origin = each.origin,
                               .model = each.request->prompt.model,
                               .prefix_bytes = each.request->prefix.back().end_bytes});
    for (const auto& [replica, copy] : each.copies) {
      if (copy.loaded_at) status.declared.back().loaded_on.push_back(replica);
    }
  }
  if (!found_) return status;
  status.found = found_->ranked().size();
  status.kept = std::ranges::count_if(found_->ranked(), &Part::worth_keeping);
  status.text_bytes = found_->text_bytes();
  return status;
}

}  // namespace warmroute::warming
