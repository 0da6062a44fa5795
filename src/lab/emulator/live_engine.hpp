#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "lab/emulator/connector.hpp"
#include "lab/emulator/counters.hpp"
#include "lab/sim/engine.hpp"
#include "net/loop.hpp"

namespace warmroute::emulator {

// How far a job has come, for the task that writes its reply.
struct Progress {
  sim::JobId job = 0;
  Time submitted_at;
  std::uint32_t prompt_tokens = 0;
  bool stream = false;  // others hear only of their end
  std::uint32_t output_tokens = 0;
  std::uint32_t ready_tokens = 0;
  std::uint32_t cached_tokens = 0;
  std::uint32_t earlier_tokens = 0;  // before it was last preempted
  std::uint64_t first_step = 0;      // the one that gave the first token since, or 0 before it
  bool cancelled = false;
  net::Event changed;

  [[nodiscard]] bool finished() const { return ready_tokens == output_tokens; }
};

// The engine model on the real clock. The model keeps its own schedule, so waking late delays word of a token but
// never the tokens after it. Belongs to one loop.
class LiveEngine {
 public:
  // `publisher` may be null.
  LiveEngine(const Settings& settings, std::shared_ptr<Publisher> publisher);

  // Must be running for any job to make progress. Never ends.
  Task<> run();

  // The job must fit the cache.
  std::shared_ptr<Progress> submit(sim::Job job, Sequence sequence, bool stream);
  // Does nothing to a job that has ended.
  void cancel(sim::JobId job);

  // Empties the cache, unless a job holds some of it.
  bool reset_cache();

  [[nodiscard]] const sim::Engine& model() const { return engine_; }
  Counters counters();

 private:
  Time catch_up();
  [[nodiscard]] std::uint32_t tokens_of(const Progress& progress, Time now) const;
  void deliver(const sim::JobEvent& event);
  void feed_streams(Time now);

  std::unique_ptr<Connector> connector_;  // null without events and a CPU tier
  sim::Engine engine_;
  sim::JobId last_job_ = 0;
  std::unordered_map<sim::JobId, std::shared_ptr<Progress>> jobs_;
  Counters counters_;          // without the output of jobs that still run
  sim::EngineTotals counted_;  // of the engine's totals, which start again at a reset
  Time next_feed_ = never;
  net::Event schedule_changed_;
};

}  // namespace warmroute::emulator
