#include "emulator/live_engine.hpp"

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

net::Task<> LiveEngine::run() {
  for (;;) {
    const Time now = Clock::now();
    while (const auto event = engine_.poll(now)) deliver(*event);
    if (now >= next_feed_) feed_streams(now);
    schedule_changed_.reset();
    co_await schedule_changed_.wait(std::min(engine_.next_poll(), next_feed_));
  }
}

std::shared_ptr<Progress> LiveEngine::submit(sim::Job job, Sequence sequence, bool stream) {
  auto progress = std::make_shared<Progress>();
  progress->job = job.id = ++last_job_;
  progress->stream = stream;
  progress->output_tokens = job.output_tokens;
  jobs_.emplace(job.id, progress);
  if (connector_) {
    sequence.pages = job.chunks;
    connector_->add(job.id, std::move(sequence));
  }
  std::ignore = engine_.submit(std::move(job), Clock::now());
  schedule_changed_.set();
  return progress;
}

void LiveEngine::cancel(sim::JobId job) {
  const auto found = jobs_.extract(job);
  if (!found) return;
  found.mapped()->cancelled = true;
  found.mapped()->changed.set();
  engine_.abort(job, Clock::now());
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
    jobs_.erase(found);
    if (connector_) connector_->forget(event.job);
  } else if (progress.stream) {
    progress.first_step = event.step;
    progress.ready_tokens = 1;
    progress.changed.set();
    next_feed_ = std::min(next_feed_, event.time);
  }
}

void LiveEngine::feed_streams(Time now) {
  const std::uint64_t step = engine_.steps_ended(now);
  bool streaming = false;
  for (const auto& [job, progress] : jobs_) {
    if (progress->first_step == 0) continue;
    streaming = true;
    const auto tokens = static_cast<std::uint32_t>(step - progress->first_step + 1);
    if (std::exchange(progress->ready_tokens, tokens) < tokens) progress->changed.set();
  }
  next_feed_ = streaming ? std::max(engine_.next_step_end(now), now + feed_interval_min) : never;
}

}  // namespace warmroute::emulator
