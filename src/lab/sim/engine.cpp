#include "lab/sim/engine.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warmroute::sim {

std::uint32_t Engine::Sequence::length_at(std::uint64_t step) const {
  return prompt_tokens + output_tokens - static_cast<std::uint32_t>(last_step - step);
}

Time Engine::Run::end_of(std::uint64_t step) const {
  const auto count = static_cast<double>(step);
  return start + from_seconds(count * (first_seconds + (growth_seconds * (count - 1) / 2)));
}

std::uint64_t Engine::Run::steps_ended(Time now) const {
  if (steps <= 1 || now <= start) return 0;
  // Solves end_of(step) == now, in the form that holds for no growth too, and then corrects for rounding.
  const double elapsed = to_seconds(now - start);
  const double linear = first_seconds - (growth_seconds / 2);
  const double root = 2 * elapsed / (linear + std::sqrt((linear * linear) + (2 * growth_seconds * elapsed)));
  auto step = std::min(static_cast<std::uint64_t>(root), steps - 1);
  while (step > 0 && end_of(step) > now) --step;
  while (step + 1 < steps && end_of(step + 1) <= now) ++step;
  return step;
}

Engine::Engine(const EngineSettings& settings, EngineAttachment* attachment)
    : settings_(settings), attachment_(attachment), cache_(settings.cache_tokens, settings.page_tokens, attachment) {
  if (settings.evicts_whole_runs) cache_.evict_whole_runs();
}

bool Engine::submit(Job job, Time now) {
  if (std::uint64_t{job.prompt_tokens} + job.output_tokens > settings_.cache_tokens) return false;
  run_until(now);
  waiting_.push_back({.id = job.id,
                      .chunks = std::move(job.chunks),
                      .prompt_tokens = job.prompt_tokens,
                      .output_tokens = job.output_tokens,
                      .received_tokens = job.received_tokens});
  if (run_.steps == 0) {
    start_run(now);
  } else if (waiting_.size() == 1) {
    cut_run(now);
  }
  return true;
}

void Engine::abort(JobId id, Time now) {
  run_until(now);
  if (const auto decoder = std::ranges::find(decoding_, id, &Sequence::id); decoder != decoding_.end()) {
    stop_decoding(*decoder, steps_ended(now));
    decoding_.erase(decoder);
    std::ranges::make_heap(decoding_, ends_later);
  } else if (const auto starter = std::ranges::find(prefilling_, id, &Sequence::id); starter != prefilling_.end()) {
    cache_.release(starter->hold);
    prefilling_.erase(starter);
  } else {
    std::erase_if(waiting_, [id](const Sequence& sequence) { return sequence.id == id; });
  }
  memory_full_ = false;
  cut_run(now);
}

void Engine::restart(Time now) {
  run_until(now);
  for (const Sequence& sequence : decoding_) report(JobEvent::Kind::lost, sequence, now);
  for (const Sequence& sequence : prefilling_) report(JobEvent::Kind::lost, sequence, now);
  for (const Sequence& sequence : waiting_) report(JobEvent::Kind::lost, sequence, now);
  Engine fresh(settings_, attachment_);
  fresh.events_ = std::move(events_);
  *this = std::move(fresh);
}

void Engine::set_speed(double speed, Time now) {
  run_until(now);
  cut_run(now);
  settings_.speed = speed;
}

std::optional<JobEvent> Engine::poll(Time now) {
  run_until(now);
  if (events_.empty()) return std::nullopt;
  const JobEvent event = events_.front();
  events_.pop_front();
  return event;
}

Time Engine::next_step_end(Time now) const { return run_.steps == 0 ? never : run_.end_of(run_.steps_ended(now) + 1); }

bool Engine::ends_later(const Sequence& a, const Sequence& b) {
  return std::pair(a.last_step, a.id) > std::pair(b.last_step, b.id);
}

void Engine::run_until(Time now) {
  while (run_.steps > 0 && run_.end <= now) {
    end_run();
    start_run(run_.end);
  }
}

void Engine::start_run(Time start) {
  while (running() > 1 && steps_with_memory() == 0) preempt_newest(start);
  const double prefill_seconds = schedule_prefill();
  run_ = {.start = start};
  if (running() == 0) return;
  const auto batch = static_cast<double>(decoding_.size());
  const double decode_seconds =
      (batch * settings_.token_seconds) + (static_cast<double>(context_tokens_) * settings_.kv_read_seconds);
  run_.steps =
      prefilling_.empty() ? std::clamp<std::uint64_t>(steps_with_memory(), 1, decoding_.front().last_step - steps_) : 1;
  run_.first_seconds = (settings_.step_seconds + prefill_seconds + decode_seconds) / settings_.speed;
  run_.growth_seconds = batch * settings_.kv_read_seconds / settings_.speed;
  run_.end = run_.end_of(run_.steps);
}

// Fills what decoding leaves of the step, and returns the time that this adds. As in vLLM, tokens can be shared as
// soon as they are scheduled, so that jobs in one step compute a common prefix once.
double Engine::schedule_prefill() {
  double seconds = 0;
  std::uint32_t budget =
      settings_.step_tokens_max - std::min(settings_.step_tokens_max, static_cast<std::uint32_t>(decoding_.size()));
  for (std::size_t next = 0; budget > 0 && (next < prefilling_.size() || admit_next()); ++next) {
    Sequence& sequence = prefilling_[next];
    const std::uint32_t tokens = std::min(budget, sequence.prompt_tokens - sequence.prefilled_tokens);
    const double mean_position = sequence.prefilled_tokens + (tokens / 2.0);
    seconds += tokens * (settings_.token_seconds + (mean_position * settings_.attention_seconds));
    seconds += std::exchange(sequence.tokens_to_load, 0) * settings_.load_seconds;
    budget -= tokens;
    sequence.prefilled_tokens += tokens;
    publish(sequence, sequence.prefilled_tokens);
  }
  return seconds;
}

bool Engine::admit_next() {
  if (waiting_.empty() || memory_full_ || running() >= settings_.sequences_max) return false;
  Sequence& next = waiting_.front();
  auto hold = cache_.acquire(next.chunks);
  if (!hold) {
    const std::uint64_t unwritten = unwritten_tokens() + next.output_tokens;
    // Each that runs is about to write a token, and this one would be preempted for it.
    hold = cache_.acquire(next.chunks, unwritten - std::min<std::uint64_t>(unwritten, running() + 1));
  }
  memory_full_ = !hold;
  if (!hold) return false;
  const std::uint32_t found_tokens = hold->found_tokens;
  const std::uint32_t loadable_tokens = attachment_ == nullptr ? 0 : attachment_->loadable_tokens(next.id);
  // The prompt's last token is always computed: its logits give the first token of the output.
  const std::uint32_t usable_tokens = std::min(std::max(found_tokens, loadable_tokens), next.prompt_tokens - 1);
  next.hold = std::move(*hold);
  next.prefilled_tokens = usable_tokens - (usable_tokens % settings_.page_tokens);
  next.tokens_to_load = next.prefilled_tokens - std::min(next.prefilled_tokens, found_tokens);
  if (std::exchange(next.start_number, ++starts_) == 0) {
    totals_.prompt_tokens += next.prompt_tokens;
    totals_.cached_tokens += next.prefilled_tokens;
    next.prefilled_tokens = std::max(next.prefilled_tokens, std::min(next.received_tokens, next.prompt_tokens - 1));
    next.cached_tokens = next.prefilled_tokens;
  }
  prefilling_.push_back(std::move(next));
  waiting_.pop_front();
  return true;
}

std::uint64_t Engine::unwritten_tokens() const {
  std::uint64_t tokens = 0;
  for (const Sequence& sequence : prefilling_) tokens += sequence.output_tokens;
  for (const Sequence& sequence : decoding_) tokens += sequence.last_step - steps_;
  return tokens;
}

std::uint64_t Engine::steps_with_memory() const {
  if (cache_.held_tokens() <= settings_.cache_tokens || decoding_.empty()) return UINT64_MAX;
  const std::uint64_t room = settings_.cache_tokens + unwritten_tokens();
  return (room - std::min(room, cache_.held_tokens())) / decoding_.size();
}

void Engine::preempt_newest(Time now) {
  ++totals_.preemptions;
  if (!prefilling_.empty()) {
    cache_.release(prefilling_.back().hold);
    waiting_.push_front(std::move(prefilling_.back()));
    prefilling_.pop_back();
  } else {
    const auto newest = std::ranges::max_element(decoding_, {}, &Sequence::start_number);
    Sequence& sequence = waiting_.emplace_front(std::move(*newest));
    decoding_.erase(newest);
    std::ranges::make_heap(decoding_, ends_later);
    stop_decoding(sequence, steps_);
    report(JobEvent::Kind::preempted, sequence, now);
    sequence.prompt_tokens = sequence.length_at(steps_);
    sequence.output_tokens = static_cast<std::uint32_t>(sequence.last_step - steps_);
  }
  memory_full_ = true;
}

void Engine::publish(const Sequence& sequence, std::uint32_t computed_tokens) {
  if (attachment_ != nullptr) {
    const std::uint32_t known_tokens = cache_.computed_tokens(sequence.hold);
    if (known_tokens < computed_tokens) attachment_->stored(sequence.id, known_tokens, computed_tokens);
  }
  cache_.publish(sequence.hold, computed_tokens);
}

void Engine::end_run() {
  steps_ += run_.steps;
  context_tokens_ += run_.steps * decoding_.size();

  auto ready = prefilling_.begin();
  for (; ready != prefilling_.end() && ready->prefilled_tokens == ready->prompt_tokens; ++ready) {
    report(std::exchange(ready->has_tokens, true) ? JobEvent::Kind::resumed : JobEvent::Kind::first_token, *ready,
           run_.end);
    start_decoding(std::move(*ready));
  }
  prefilling_.erase(prefilling_.begin(), ready);

  while (!decoding_.empty() && decoding_.front().last_step == steps_) {
    std::ranges::pop_heap(decoding_, ends_later);
    report(JobEvent::Kind::finished, decoding_.back(), run_.end);
    stop_decoding(decoding_.back(), steps_);
    decoding_.pop_back();
    ++totals_.finished_jobs;
  }
  if (attachment_ != nullptr) attachment_->step_ended();
}

// Ends the run with the step now in progress, because the batch may change.
void Engine::cut_run(Time now) {
  if (run_.steps <= 1) return;
  run_.steps = run_.steps_ended(now) + 1;
  run_.end = run_.end_of(run_.steps);
}

void Engine::start_decoding(Sequence sequence) {
  sequence.last_step = steps_ + sequence.output_tokens - 1;
  context_tokens_ += sequence.length_at(steps_);
  decoding_.push_back(std::move(sequence));
  std::ranges::push_heap(decoding_, ends_later);
}

void Engine::stop_decoding(const Sequence& sequence, std::uint64_t step) {
  context_tokens_ -= sequence.length_at(steps_);
  totals_.output_tokens += sequence.length_at(step) - sequence.prompt_tokens;
  const std::uint32_t computed_tokens = sequence.length_at(step) - 1;
  publish(sequence, computed_tokens);
  if (attachment_ != nullptr) attachment_->stopped(sequence.id, computed_tokens);
  cache_.release(sequence.hold);
  memory_full_ = false;
}

void Engine::report(JobEvent::Kind kind, const Sequence& sequence, Time time) {
  events_.push_back(
      {.kind = kind, .job = sequence.id, .time = time, .step = steps_, .cached_tokens = sequence.cached_tokens});
}

}  // namespace warmroute::sim
