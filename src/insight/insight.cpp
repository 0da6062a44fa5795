#include "insight/insight.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "base/plausible_usage.hpp"
#include "insight/what_if.hpp"

namespace warmroute::insight {
namespace {

void identify(Entry& entry, const Account& account) {
  entry.request_id = account.request_id.substr(0, Journal::request_id_bytes_max);
  entry.route = account.route;
}

}  // namespace

struct Insight::Open {
  core::ReplicaId replica = 0;
  std::uint32_t prompt_bytes = 0;
  UsageBounds bounds{};
  bool has_prefix = false;
  bool token_ids = false;
  Outlook outlook;
  SharedPrefixes prefixes{};
  Time placed_at;  // first
  std::optional<Time> first_token_at;
};

struct Insight::Hidden {
  WhatIf what_if;
  boost::unordered_flat_map<core::Ticket, Open> open;
};

std::optional<double> prefill_tokens_per_second(const core::Replica& replica) {
  const auto bytes_per_second = replica.load.prefill_pace().last_per_second();
  if (!bytes_per_second) return std::nullopt;
  return *bytes_per_second / replica.learner.bytes_per_token();
}

Insight::Insight(const core::Router& router, std::uint64_t seed)
    : router_(router), hidden_(new Hidden{.what_if = {router, seed}}) {}
Insight::~Insight() = default;

void Insight::configure(std::size_t bytes_max, double gpus_per_replica) {
  hidden_->what_if.set_bytes_max(bytes_max);
  gpus_per_replica_ = gpus_per_replica;
}

void Insight::add_replica(core::ReplicaId replica) {
  replicas_.resize(router_.fleet().size());
  departed_ += std::exchange(replicas_[replica], {}).figures;
}

Figures Insight::total() const {
  Figures total = departed_;
  for (const Replica& replica : replicas_) total += replica.figures;
  return total;
}

void Insight::placed(const core::Decision& decision) {
  journal_.write(decision);
  const Fingerprint& prompt = decision.situation.prompt;
  const auto [entry, is_first] = hidden_->open.try_emplace(decision.ticket);
  Open& open = entry->second;
  Outlook& outlook = open.outlook;
  open.replica = decision.chosen.id;
  open.first_token_at.reset();
  if (is_first) {
    open.prompt_bytes = prompt.size_bytes;
    open.bounds = usage_bounds(prompt);
    open.has_prefix = !prompt.blocks.empty();
    open.token_ids = prompt.token_ids;
    open.placed_at = decision.situation.now;
    outlook.read = open.has_prefix || prompt.sized;
    if (open.has_prefix) open.prefixes = hidden_->what_if.play(prompt, outlook, open.placed_at);
    for (const Prefix& prefix : open.prefixes) {
      if (prefix.end_bytes > 0) prefixes_.expect(prefix);
    }
  }
  if (!open.has_prefix) return;
  const double size = prompt.size_bytes;
  outlook.held_there = decision.chosen.reach.held_bytes / size;
  outlook.held_anywhere = std::ranges::max(decision.reach, {}, &core::Reach::held_bytes).held_bytes / size;
  outlook.seen = std::max(outlook.seen, outlook.held_anywhere);
}

// The other gateway counts it. Here it only fills the caches that tell why our own requests miss.
void Insight::placed_elsewhere(const Fingerprint& prompt, Time now) {
  Outlook unused;
  if (!prompt.blocks.empty()) hidden_->what_if.play(prompt, unused, now);
}

void Insight::first_token(core::Ticket ticket, const Account& account, Time now) {
  if (const auto open = hidden_->open.find(ticket); open != hidden_->open.end()) open->second.first_token_at = now;
  if (Entry* entry = journal_.find(ticket)) {
    identify(*entry, account);
    entry->time_to_first_token = now - account.read_at;
  }
}

std::optional<Warning> Insight::finish(core::Ticket ticket, const Account& account, core::Outcome outcome,
                                       const Usage& reported, Time now) {
  const auto found = hidden_->open.find(ticket);
  if (found == hidden_->open.end()) return std::nullopt;
  const Open open = found->second;
  hidden_->open.erase(found);

  const Usage usage = plausible(reported, open.bounds, now - open.placed_at);
  const bool served = outcome == core::Outcome::served;
  const Misses misses = attribute(open.outlook, usage.prompt_tokens.value_or(0), usage.cached_tokens.value_or(0));
  // SGLang leaves the count out on a miss.
  Usage counted = usage;
  auto& replies_with_count = replicas_[open.replica].figures.measured.replies_with_cached_count;
  if (usage.cached_tokens) ++replies_with_count;
  if (usage.prompt_tokens && replies_with_count > 0) counted.cached_tokens = usage.cached_tokens.value_or(0);
  count_tokens(open, counted, misses);
  count_times(open, account, served, usage, now);
  if (Entry* entry = journal_.find(ticket)) {
    identify(*entry, account);
    entry->outcome = outcome;
    entry->usage = usage;
    entry->missed_tokens = misses;
    entry->duration = now - account.read_at;
  }

  // The same requests as in the measured sums, and also those served without counts.
  if (!usage.prompt_tokens && !(served && open.has_prefix)) return std::nullopt;
  const double token_bytes =
      open.token_ids ? nominal_bytes_per_token : router_.fleet()[open.replica].learner.bytes_per_token();
  const double prompt_tokens = usage.prompt_tokens ? *usage.prompt_tokens : open.prompt_bytes / token_bytes;
  count_beliefs(open, prompt_tokens, counted, now);
  if (!served || !open.has_prefix) return std::nullopt;
  hidden_->what_if.note_output(usage.output_tokens.value_or(usage.output_events) * token_bytes);
  return replicas_[open.replica].accuracy.note(open.outlook, prompt_tokens, usage);
}

void Insight::count_warming(core::ReplicaId replica, bool served, std::uint32_t computed_tokens) {
  Measured& measured = replicas_[replica].figures.measured;
  ++measured.warming_requests;
  if (!served) ++measured.warming_failures;
  measured.warming_tokens += computed_tokens;
  if (const auto speed = prefill_tokens_per_second(router_.fleet()[replica])) {
    measured.warming_gpu_seconds += gpus_per_replica_ * computed_tokens / *speed;
  }
}

void Insight::count_tokens(const Open& open, const Usage& usage, const Misses& misses) {
  auto& [measured, estimated] = replicas_[open.replica].figures;
  const std::uint32_t prompt_tokens = usage.prompt_tokens.value_or(0);
  const std::uint32_t cached_tokens = std::min(usage.cached_tokens.value_or(0), prompt_tokens);
  measured.prompt_tokens += prompt_tokens;
  measured.cached_tokens += cached_tokens;
  measured.output_tokens += usage.output_tokens.value_or(0);
  std::ranges::transform(measured.missed_tokens, misses, measured.missed_tokens.begin(), std::plus());
  const auto speed = prefill_tokens_per_second(router_.fleet()[open.replica]);
  if (!speed || !usage.cached_tokens) return;
  measured.gpu_seconds_saved += gpus_per_replica_ * cached_tokens / *speed;
  // Of a prompt that we could not read, we claim no gain.
  const double random_tokens = open.has_prefix ? open.outlook.under_random * prompt_tokens : cached_tokens;
  estimated.random_gpu_seconds_saved += gpus_per_replica_ * random_tokens / *speed;
}

void Insight::count_beliefs(const Open& open, double prompt_tokens, const Usage& usage, Time now) {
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
                   .replica = router_.fleet()[open.replica].key,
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

}  // namespace warmroute::insight
