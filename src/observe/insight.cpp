#include "observe/insight.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/plausible_usage.hpp"
#include "observe/what_if.hpp"

namespace warmroute::observe {
namespace {

void identify(Entry& entry, const Account& account, std::string_view request_id) {
  entry.request_id = request_id;
  entry.route = account.route;
  entry.prefilled_by = account.prefilled_by;
}

std::uint64_t rounded(double tokens) { return static_cast<std::uint64_t>(std::llround(std::max(tokens, 0.0))); }

}  // namespace

struct Insight::Open {
  Journal::Number journal_number = 0;
  core::ReplicaId replica = 0;
  std::uint32_t prompt_bytes = 0;
  UsageBounds bounds{};
  bool has_prefix = false;
  bool is_as_random =
      false;  // we claim no gain for a prompt that we could not read, or that only one replica could take
  bool token_ids = false;
  bool may_skip_cache = false;
  Outlook outlook;
  SharedPrefixes prefixes{};
  Time placed_at;  // first
  std::optional<Time> first_token_at;
};

struct Insight::Hidden {
  WhatIf what_if;
  boost::unordered_flat_map<core::Ticket, Open> open;
};

Insight::Insight() : hidden_(std::make_unique<Hidden>()) {}
Insight::~Insight() = default;

void Insight::configure(std::size_t bytes_max, double gpus_per_replica) {
  hidden_->what_if.set_bytes_max(bytes_max);
  gpus_per_replica_ = gpus_per_replica;
}

std::vector<ReplicaWarning> Insight::read(const Batch& batch) {
  for (const Batch::Event& event : batch.events) {
    std::visit([&](const auto& what) { read(what, batch, event.time); }, event.what);
  }
  return std::exchange(warnings_, {});
}

// The pool's sums keep what the id's last replica did.
void Insight::read(const Joined& joined, const Batch& /*batch*/, Time /*now*/) {
  replicas_.resize(std::max<std::size_t>(replicas_.size(), joined.replica + 1));
  const Replica departed = std::exchange(replicas_[joined.replica], {});
  departed_ += departed.figures;
  for (const auto& [kind, count] : departed.attempts) departed_attempts_[kind] += count;
}

Attempts Insight::all_attempts() const {
  Attempts all = departed_attempts_;
  for (const Replica& replica : replicas_) {
    for (const auto& [kind, count] : replica.attempts) all[kind] += count;
  }
  return all;
}

Figures Insight::total() const {
  Figures total = departed_;
  for (const Replica& replica : replicas_) total += replica.figures;
  return total;
}

void Insight::read(const Placed& placed, const Batch& batch, Time now) {
  const auto [entry, is_first] = hidden_->open.try_emplace(placed.ticket);
  Open& open = entry->second;
  Outlook& outlook = open.outlook;
  if (!placed.is_prefill_leg) open.journal_number = journal_.write(placed, batch, open.journal_number, now);
  open.replica = placed.replica;
  open.first_token_at.reset();
  if (is_first) {
    const auto blocks = Batch::part_of(batch.blocks, placed.prompt.blocks);
    open.prompt_bytes = placed.prompt.size_bytes;
    open.bounds = placed.bounds;
    open.has_prefix = !blocks.empty();
    open.is_as_random = !open.has_prefix || placed.prompt.has_no_choice;
    open.token_ids = placed.token_ids;
    open.may_skip_cache = placed.may_skip_cache;
    open.placed_at = now;
    outlook.read = open.has_prefix || placed.sized;
    if (open.has_prefix && !placed.only_decodes)
      open.prefixes = hidden_->what_if.play(placed.prompt, blocks, outlook, now);
  }
  if (!open.has_prefix) return;
  const double size = placed.prompt.size_bytes;
  outlook.held_there = placed.held_there_bytes / size;
  outlook.held_anywhere = placed.held_anywhere_bytes / size;
  outlook.seen = std::max(outlook.seen, outlook.held_anywhere);
  if (open.is_as_random) outlook.under_random = outlook.held_there;
}

// The other gateway counts it. Here it only fills the caches that tell why our own requests miss.
void Insight::read(const Played& played, const Batch& batch, Time now) {
  Outlook unused;
  hidden_->what_if.play(played, Batch::part_of(batch.blocks, played.blocks), unused, now);
}

void Insight::read(const FirstToken& token, const Batch& batch, Time now) {
  const auto open = hidden_->open.find(token.ticket);
  if (open == hidden_->open.end()) return;
  open->second.first_token_at = now;
  if (Entry* entry = journal_.find(open->second.journal_number)) {
    entry->wait = open->second.placed_at - token.account.admitted_at;
    identify(*entry, token.account, batch.text_of(token.request_id));
    entry->time_to_first_token = now - token.account.read_at;
  }
}

void Insight::read(const Moved& move, const Batch& /*batch*/, Time /*now*/) {
  ++replicas_[move.replica].attempts[{move.route, move.outcome}];
}

void Insight::read(const Ended& end, const Batch& batch, Time now) {
  if (end.replica) {
    replicas_[*end.replica].engine = end.engine;
    ++replicas_[*end.replica].attempts[{end.account.route, end.outcome}];
  }
  const auto open = hidden_->open.find(end.ticket);
  if (open == hidden_->open.end()) return;
  const auto warning = count_end(open->second, end, batch.text_of(end.request_id), now);
  if (warning) warnings_.push_back({.replica = end.engine.key, .warning = *warning});
  hidden_->open.erase(open);
}

std::optional<Warning> Insight::count_end(const Open& open, const Ended& end, std::string_view request_id, Time now) {
  const Account& account = end.account;
  const Usage usage = plausible(end.usage, open.bounds, now - open.placed_at);
  const bool served = end.outcome == core::Outcome::served;
  Usage counted = usage;
  counted.cached_tokens = cached_tokens_of(open, account.route, usage);
  if (account.route != prefill_route) {
    replicas_[open.replica].figures.measured.output_tokens += usage.output_tokens.value_or(0);
    count_times(open, account, served, usage, now);
  }
  if (Entry* entry = journal_.find(open.journal_number)) {
    entry->wait = open.placed_at - account.admitted_at;
    identify(*entry, account, request_id);
    entry->outcome = end.outcome;
    entry->usage = usage;
    entry->missed_tokens = account.prefilled_by == 0 ? misses_of(open, counted) : Misses{};
    entry->duration = now - account.read_at;
  }

  // The same requests as in the measured sums, and also those served without counts.
  if (!usage.prompt_tokens && !(served && open.has_prefix)) return std::nullopt;
  const double token_bytes = open.token_ids ? nominal_bytes_per_token : end.engine.bytes_per_token;
  const double prompt_tokens = usage.prompt_tokens ? *usage.prompt_tokens : open.prompt_bytes / token_bytes;
  if (account.prefilled_by != 0) {
    // What this replica's counters show of it has saved no prefill.
    replicas_[open.replica].counters.note_counted(prompt_tokens, open.outlook.held_there * prompt_tokens);
    return std::nullopt;
  }
  count_tokens(open, account.route, prompt_tokens, counted);
  count_estimates(open, prompt_tokens, counted, now);
  if (!served || !open.has_prefix) return std::nullopt;
  hidden_->what_if.note_output(usage.output_tokens.value_or(usage.output_events) * token_bytes);
  Replica& replica = replicas_[open.replica];
  if (auto warning = replica.accuracy.note_silence(open.outlook.held_there * prompt_tokens, usage,
                                                   replica.counters.has_counters())) {
    return warning;
  }
  return open.may_skip_cache
             ? std::nullopt
             : replica.accuracy.note(open.outlook, prompt_tokens, usage, replicas_[open.replica].engine.page_tokens);
}

void Insight::count_warming(core::ReplicaId replica, const EngineFacts& engine, bool served,
                            std::uint32_t computed_tokens, std::uint32_t prompt_tokens) {
  Measured& measured = replicas_[replica].figures.measured;
  ++measured.warming_requests;
  if (!served) ++measured.warming_failures;
  measured.warming_tokens += computed_tokens;
  const std::uint32_t found_tokens = prompt_tokens - std::min(prompt_tokens, computed_tokens);
  if (served) replicas_[replica].counters.note_counted(computed_tokens + found_tokens, found_tokens);
  if (const double speed = engine.prefill_tokens_per_second; speed > 0) {
    measured.warming_gpu_seconds += gpus_per_replica_ * computed_tokens / speed;
  }
}

void Insight::observe(core::ReplicaId replica, const EngineFacts& engine, const EngineReport& report,
                      CounterShare::Moment moment) {
  replicas_[replica].engine = engine;
  if (const auto claim = replicas_[replica].counters.read(report, moment)) count_claim(replica, *claim);
  price_hits(replicas_[replica]);
}

// SGLang leaves the count out on a miss. Without counters, that is known once a reply on the same route has had one.
std::optional<std::uint32_t> Insight::cached_tokens_of(const Open& open, std::string_view route, const Usage& usage) {
  Replica& replica = replicas_[open.replica];
  if (!usage.prompt_tokens) return std::nullopt;
  if (replica.counters.has_counters()) return usage.cached_tokens;
  RouteCounts& counts = replica.routes[route];
  if (usage.cached_tokens && !std::exchange(counts.has_had_any, true) && counts.before_first.tokens() > 0) {
    count_claim(open.replica, {.part = counts.before_first, .prompt_tokens = counts.before_first.tokens()});
    replica.counters.drop_uncounted();
  }
  return counts.has_had_any ? std::optional(usage.cached_tokens.value_or(0)) : std::nullopt;
}

Misses Insight::misses_of(const Open& open, const Usage& usage) const {
  if (!usage.prompt_tokens || !usage.cached_tokens) return {};
  return attribute(open.outlook, *usage.prompt_tokens, *usage.cached_tokens,
                   replicas_[open.replica].engine.page_tokens);
}

void Insight::count_tokens(const Open& open, std::string_view route, double prompt_tokens, const Usage& usage) {
  Replica& replica = replicas_[open.replica];
  const Outlook& outlook = open.outlook;
  replica.figures.measured.prompt_tokens += usage.prompt_tokens.value_or(0);
  if (const auto cached = usage.cached_tokens) {
    replica.counters.note_counted(prompt_tokens, *cached);
    count_hits(open.replica, *cached, misses_of(open, usage),
               open.is_as_random ? *cached : outlook.under_random * prompt_tokens);
    return;
  }
  const Uncounted request{.requests = 1,
                          .told_tokens = usage.prompt_tokens ? prompt_tokens : 0,
                          .guessed_tokens = usage.prompt_tokens ? 0 : prompt_tokens,
                          .seen = outlook.seen * prompt_tokens,
                          .held_anywhere = outlook.held_anywhere * prompt_tokens,
                          .held_there = outlook.held_there * prompt_tokens,
                          .under_random = open.is_as_random ? 0 : outlook.under_random * prompt_tokens,
                          .unread = open.is_as_random ? prompt_tokens : 0};
  replica.counters.note_uncounted(request);
  if (usage.prompt_tokens && !replica.counters.has_counters()) replica.routes[route].before_first.add(request);
}

void Insight::count_claim(core::ReplicaId replica, const CounterShare::Claim& claim) {
  const Uncounted& part = claim.part;
  const double all = part.tokens();
  const Outlook outlook{
      .seen = part.seen / all, .held_anywhere = part.held_anywhere / all, .held_there = part.held_there / all};
  const double page_tokens = part.requests * std::max(replicas_[replica].engine.page_tokens, blur_tokens);
  const std::uint64_t cached_tokens = rounded(claim.cached_tokens);
  replicas_[replica].figures.measured.prompt_tokens += rounded(claim.prompt_tokens - part.told_tokens);
  count_hits(replica, cached_tokens, attribute(outlook, rounded(claim.prompt_tokens), cached_tokens, page_tokens),
             ((part.under_random * claim.prompt_tokens) + (part.unread * claim.cached_tokens)) / all);
}

void Insight::count_hits(core::ReplicaId replica, std::uint64_t cached_tokens, const Misses& misses,
                         double random_tokens) {
  Measured& measured = replicas_[replica].figures.measured;
  measured.checked_tokens += std::reduce(misses.begin(), misses.end(), cached_tokens);
  measured.cached_tokens += cached_tokens;
  std::ranges::transform(measured.missed_tokens, misses, measured.missed_tokens.begin(), std::plus());
  replicas_[replica].unpriced_tokens += static_cast<double>(cached_tokens);
  replicas_[replica].unpriced_random_tokens += random_tokens;
  price_hits(replicas_[replica]);
}

void Insight::price_hits(Replica& replica) {
  if (replica.engine.prefill_tokens_per_second > 0)
    prefill_tokens_per_second_ = replica.engine.prefill_tokens_per_second;
  if (prefill_tokens_per_second_ <= 0) return;
  const double token_seconds = gpus_per_replica_ / prefill_tokens_per_second_;
  replica.figures.measured.gpu_seconds_saved += token_seconds * std::exchange(replica.unpriced_tokens, 0);
  replica.figures.estimated.random_gpu_seconds_saved +=
      token_seconds * std::exchange(replica.unpriced_random_tokens, 0);
}

void Insight::count_estimates(const Open& open, double prompt_tokens, const Usage& usage, Time now) {
  Estimated& estimated = replicas_[open.replica].figures.estimated;
  const Outlook& outlook = open.outlook;
  estimated.prompt_tokens += prompt_tokens;
  estimated.available_tokens += outlook.seen * prompt_tokens;
  estimated.chosen_tokens += outlook.held_there * prompt_tokens;
  estimated.random_tokens += outlook.under_random * prompt_tokens;
  for (std::size_t scale = 0; scale < cache_scales.size(); ++scale) {
    estimated.pooled_tokens.at(scale) += outlook.in_pooled_cache.at(scale) * prompt_tokens;
  }
  for (const Prefix& prefix : open.prefixes) {
    if (prefix.end_bytes == 0) continue;
    prefixes_.add({.prefix = prefix,
                   .replica = replicas_[open.replica].engine.key,
                   .tokens = prompt_tokens * prefix.end_bytes / open.prompt_bytes,
                   .cached_tokens = usage.cached_tokens},
                  now);
  }
}

void Insight::count_times(const Open& open, const Account& account, bool served, const Usage& usage, Time now) {
  Measured& measured = replicas_[open.replica].figures.measured;
  const Duration queued = open.placed_at - account.admitted_at;
  measured.queue_time.add(queued);
  if (account.sent_at) measured.overhead.add(*account.sent_at - account.read_at - queued);
  if (!served) return;
  measured.duration.add(now - account.read_at);
  if (!open.first_token_at) return;
  measured.time_to_first_token.add(*open.first_token_at - account.read_at);
  const std::uint32_t output_tokens = usage.output_tokens.value_or(usage.output_events);
  if (output_tokens > 1) measured.time_per_output_token.add((now - *open.first_token_at) / (output_tokens - 1));
}

}  // namespace warmroute::observe
