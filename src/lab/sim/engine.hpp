#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/time.hpp"
#include "lab/sim/chunk.hpp"
#include "lab/sim/engine_attachment.hpp"
#include "lab/sim/engine_settings.hpp"
#include "lab/sim/kv_cache.hpp"

namespace warmroute::sim {

struct Job {
  JobId id = 0;
  std::vector<Chunk> chunks;        // the prompt and then the output; one chunk may hold some of each
  std::uint32_t prompt_tokens = 1;  // at least 1, as is the output
  std::uint32_t output_tokens = 1;
  std::uint32_t received_tokens = 0;  // leading ones whose KV has come from another replica
};

// A job that is not aborted ends in one `finished` or `lost`.
struct JobEvent {
  enum class Kind : std::uint8_t {
    first_token,
    preempted,  // after its first token; it gets no more until it has resumed
    resumed,    // with its next token
    finished,
    lost,
  };

  Kind kind = Kind::first_token;
  JobId job = 0;
  Time time;
  std::uint64_t step = 0;  // steps ended by then; after its first token a job gets one more with every step
  std::uint32_t cached_tokens = 0;
};

// Counts since the engine last started.
struct EngineTotals {
  std::uint64_t prompt_tokens = 0;
  std::uint64_t cached_tokens = 0;
  std::uint64_t output_tokens = 0;
  std::uint64_t finished_jobs = 0;
  std::uint64_t preemptions = 0;
};

// A model of an inference engine: continuous batching, first-come chunked prefill and a prefix cache. A job starts
// once there is memory for its prompt. When outputs then run out of it, the newest job is preempted, as in vLLM: it
// waits again, first in line, and computes what has been evicted of it. The times handed in must never go back.
class Engine {
 public:
  // An attachment must outlive the engine.
  explicit Engine(const EngineSettings& settings, EngineAttachment* attachment = nullptr);

  // False for a job that is larger than the whole cache.
  [[nodiscard]] bool submit(Job job, Time now);
  // What the job computed stays cached. An unknown job is ignored.
  void abort(JobId id, Time now);
  // Loses every job and the cache.
  void restart(Time now);
  // Applies from the next step.
  void set_speed(double speed, Time now);

  // Runs up to `now` and hands out what has happened, one event a call.
  std::optional<JobEvent> poll(Time now);
  // Until this time `poll` has nothing; `never` when idle.
  [[nodiscard]] Time next_poll() const { return events_.empty() ? run_.end : events_.front().time; }

  // For following single tokens. `now` must have been polled.
  [[nodiscard]] std::uint64_t steps_ended(Time now) const { return steps_ + run_.steps_ended(now); }
  [[nodiscard]] Time next_step_end(Time now) const;

  [[nodiscard]] std::size_t running() const { return prefilling_.size() + decoding_.size(); }
  [[nodiscard]] std::size_t waiting() const { return waiting_.size(); }
  [[nodiscard]] const KvCache& cache() const { return cache_; }
  // Of the tokens that it holds, the outputs that were still to come when the batch last changed.
  [[nodiscard]] std::uint64_t unwritten_tokens() const;
  [[nodiscard]] const EngineTotals& totals() const { return totals_; }
  [[nodiscard]] const EngineSettings& settings() const { return settings_; }

 private:
  struct Sequence {
    JobId id = 0;
    std::vector<Chunk> chunks{};
    KvCache::Hold hold{};
    std::uint64_t start_number = 0;  // 0 until it has started once
    bool has_tokens = false;
    std::uint32_t prompt_tokens = 0;  // after a preemption, the output so far counts as prompt
    std::uint32_t output_tokens = 0;
    std::uint32_t received_tokens = 0;
    std::uint32_t cached_tokens = 0;
    std::uint32_t prefilled_tokens = 0;
    std::uint32_t tokens_to_load = 0;
    std::uint64_t last_step = 0;  // the step that gives its last token; set once it decodes

    // Tokens of prompt and output when `step` has ended. The last of them has no KV yet.
    [[nodiscard]] std::uint32_t length_at(std::uint64_t step) const;
  };

  // Steps in progress with an unchanging batch. Each takes longer than the last by the same amount, so a long stretch
  // of decoding costs no more to simulate than one step.
  struct Run {
    Time start;
    Time end = never;
    std::uint64_t steps = 0;  // 0 when idle
    double first_seconds = 0;
    double growth_seconds = 0;

    [[nodiscard]] Time end_of(std::uint64_t step) const;
    [[nodiscard]] std::uint64_t steps_ended(Time now) const;
  };

  static bool ends_later(const Sequence& a, const Sequence& b);

  void run_until(Time now);
  void start_run(Time start);
  double schedule_prefill();
  bool admit_next();
  [[nodiscard]] std::uint64_t steps_with_memory() const;
  void preempt_newest(Time now);
  void publish(const Sequence& sequence, std::uint32_t computed_tokens);
  void end_run();
  void cut_run(Time now);
  void start_decoding(Sequence sequence);
  void stop_decoding(const Sequence& sequence, std::uint64_t step);
  void report(JobEvent::Kind kind, const Sequence& sequence, Time time);

  EngineSettings settings_;
  EngineAttachment* attachment_;
  KvCache cache_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> prefilling_;  // in order of arrival
  std::vector<Sequence> decoding_;    // a heap, with the first to end on top
  bool memory_full_ = false;          // the first waiting job did not fit, and nothing has been freed since
  std::uint64_t steps_ = 0;           // ended before the run
  std::uint64_t context_tokens_ = 0;  // the lengths of `decoding_` before the run
  std::uint64_t starts_ = 0;
  Run run_;
  std::deque<JobEvent> events_;
  EngineTotals totals_;
};

}  // namespace warmroute::sim
