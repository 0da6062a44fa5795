#include "lab/emulator/live_engine.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace warmroute::emulator {
namespace {

// Shorter than a step at normal speed. When steps are faster, tokens between the first and the last leave in groups,
// which saves a wake-up and a write for each.
constexpr Duration feed_interval_min = 5ms;

}  // namespace

LiveEngine::LiveEngine(const Settings& settings, std::shared_ptr<Publisher> publisher)
    : connector_(publisher || settings.cpu_cache_tokens > 0
                     ? std::make_unique<Connector>(settings, std::move(publisher))
                     : nullptr),
      engine_(settings.engine, connector_.get()) {}

Task<> LiveEngine::run() {
  for (;;) {
    const Time now = catch_up();
    if (now >= next_feed_) feed_streams(now);
    schedule_changed_.reset();
    co_await schedule_changed_.wait(std::min(engine_.next_poll(), next_feed_));
  }
}

// Step by step, since the model counts a look-up when its step begins and vLLM when it ends.
Time LiveEngine::catch_up() {
  const Time now = Clock::now();
  for (Time end = engine_.next_poll(); end <= now; end = engine_.next_poll()) {
    const sim::EngineTotals before = std::exchange(counted_, engine_.totals());
    counters_.queried_tokens += counted_.prompt_tokens - before.prompt_tokens;
    counters_.hit_tokens += counted_.cached_tokens - before.cached_tokens;
    counters_.preemptions += counted_.preemptions - before.preemptions;
    while (const auto event = engine_.poll(end)) deliver(*event);
  }
  return now;
}

std::uint32_t LiveEngine::tokens_of(const Progress& progress, Time now) const {
  if (progress.first_step == 0) return progress.earlier_tokens;
  return progress.earlier_tokens + static_cast<std::uint32_t>(engine_.steps_ended(now) - progress.first_step + 1);
}

Counters LiveEngine::counters() {
  const Time now = catch_up();
  Counters counters = counters_;
  for (const auto& [job, progress] : jobs_) counters.output_tokens += tokens_of(*progress, now);
  return counters;
}

bool LiveEngine::reset_cache() {
  const Time now = catch_up();
  ++counters_.resets;
  if (!jobs_.empty()) return false;
  engine_.restart(now);
  counted_ = {};
  if (connector_) connector_->cleared();
  return true;
}

std::shared_ptr<Progress> LiveEngine::submit(sim::Job job, Sequence sequence, bool stream) {
  const Time now = catch_up();
  auto progress = std::make_shared<Progress>();
  progress->job = job.id = ++last_job_;
  progress->submitted_at = now;
  progress->prompt_tokens = job.prompt_tokens;
  progress->stream = stream;
  progress->output_tokens = job.output_tokens;
  jobs_.emplace(job.id, progress);
  if (connector_) {
    sequence.pages = job.chunks;
    connector_->add(job.id, std::move(sequence));
  }
  std::ignore = engine_.submit(std::move(job), now);
  schedule_changed_.set();
  return progress;
}

void LiveEngine::cancel(sim::JobId job) {
  const Time now = catch_up();
  const auto found = jobs_.extract(job);
  if (!found) return;
  counters_.output_tokens += tokens_of(*found.mapped(), now);
  found.mapped()->cancelled = true;
  found.mapped()->changed.set();
  engine_.abort(job, now);
  if (connector_) connector_->forget(job);
  schedule_changed_.set();
}

void LiveEngine::deliver(const sim::JobEvent& event) {
  const auto found = jobs_.find(event.job);
  if (found == jobs_.end()) return;
  Progress& progress = *found->second;
  progress.cached_tokens = event.cached_tokens;
  if (event.kind == sim::JobEvent::Kind::finished) {
    progress.ready_tokens = progress.output_tokens;
    progress.changed.set();
    counters_.output_tokens += progress.output_tokens;
    ++counters_.finished_requests;
    jobs_.erase(found);
    if (connector_) connector_->forget(event.job);
    return;
  }
  if (event.kind == sim::JobEvent::Kind::preempted) {
    progress.earlier_tokens += static_cast<std::uint32_t>(event.step - std::exchange(progress.first_step, 0) + 1);
    return;
  }
  if (event.kind == sim::JobEvent::Kind::first_token) {
    counters_.prompt_tokens += progress.prompt_tokens;
    counters_.cached_tokens += event.cached_tokens;
    ++counters_.first_tokens;
    counters_.first_token_seconds += to_seconds(event.time - progress.submitted_at);
  }
  progress.first_step = event.step;
  if (!progress.stream) return;
  progress.ready_tokens = progress.earlier_tokens + 1;
  progress.changed.set();
  next_feed_ = std::min(next_feed_, event.time);
  schedule_changed_.set();
}

void LiveEngine::feed_streams(Time now) {
  bool streaming = false;
  for (const auto& [job, progress] : jobs_) {
    if (!progress->stream || progress->first_step == 0) continue;
    streaming = true;
    const std::uint32_t tokens = tokens_of(*progress, now);
    if (std::exchange(progress->ready_tokens, tokens) < tokens) progress->changed.set();
  }
  next_feed_ = streaming ? std::max(engine_.next_step_end(now), now + feed_interval_min) : never;
}

}  // namespace warmroute::emulator
