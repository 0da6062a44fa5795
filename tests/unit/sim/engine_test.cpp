#include "lab/sim/engine.hpp"

#include <gtest/gtest.h>

#include <map>

#include "base/random.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::sim {
namespace {

using Kind = JobEvent::Kind;
constexpr Time t0{};

// The last segment is the output.
Job job_of(JobId id, std::vector<Segment> segments) {
  const Turn turn{.input = segments.at(segments.size() - 2), .output = segments.back()};
  segments.resize(segments.size() - 2);
  const Session session{.preamble = segments, .turns = {turn}};
  return {id, chunks_of(session, 0), prompt_tokens_of(session, 0), turn.output.tokens};
}

struct Outcome {
  double first_token_seconds = -1;
  double end_seconds = -1;
  std::uint32_t cached_tokens = 0;
  int ends = 0;
  int preemptions = 0;
  bool lost = false;
};

struct Bench {
  explicit Bench(const EngineSettings& settings = {}) : engine(settings) {}

  void submit(JobId id, std::vector<Segment> segments) { ASSERT_TRUE(engine.submit(job_of(id, segments), now)); }

  void wait_until(Time time) {
    now = time;
    while (const auto event = engine.poll(now)) {
      Outcome& outcome = outcomes[event->job];
      outcome.preemptions += event->kind == Kind::preempted ? 1 : 0;
      if (event->kind == Kind::preempted || event->kind == Kind::resumed) continue;
      (event->kind == Kind::first_token ? outcome.first_token_seconds : outcome.end_seconds) =
          to_seconds(event->time - t0);
      outcome.cached_tokens = event->cached_tokens;
      outcome.ends += event->kind == Kind::first_token ? 0 : 1;
      outcome.lost = event->kind == Kind::lost;
    }
  }

  void drain() {
    while (engine.next_poll() != never) wait_until(engine.next_poll());
  }

  std::uint32_t cached_for(std::vector<Segment> segments) {
    submit(0, segments);
    drain();
    return outcomes[0].cached_tokens;
  }

  Engine engine;
  Time now = t0;
  std::map<JobId, Outcome> outcomes;
};

TEST(Engine, TimesFollowTheStepFormula) {
  Bench bench;
  bench.submit(1, {{1, 10'000}, {2, 300}});
  bench.drain();
  double expected = (2 * 8e-3) + (10'000 * 50e-6) + (1.75e-9 * 10'000 * 10'000 / 2);
  EXPECT_NEAR(bench.outcomes[1].first_token_seconds, expected, 1e-7);
  for (int length = 10'001; length < 10'300; ++length) expected += 8e-3 + 50e-6 + (20e-9 * length);
  EXPECT_NEAR(bench.outcomes[1].end_seconds, expected, 1e-7);
}

TEST(Engine, RepeatedPromptRecomputesItsLastPage) {
  Bench bench;
  EXPECT_EQ(bench.cached_for({{1, 160}, {2, 1}}), 0);
  EXPECT_EQ(bench.cached_for({{1, 160}, {2, 1}}), 144);
  EXPECT_EQ(bench.cached_for({{1, 160}, {3, 5}, {2, 1}}), 160);
}

TEST(Engine, NextTurnHitsAllButTheLastGeneratedToken) {
  Bench bench({.page_tokens = 1});
  bench.cached_for({{1, 100}, {2, 50}});
  EXPECT_EQ(bench.cached_for({{1, 100}, {2, 50}, {3, 10}, {4, 1}}), 149);
}

TEST(Engine, EvictsTheTailOfTheLeastRecentlyUsedPrefix) {
  Bench bench({.cache_tokens = 1024});
  bench.cached_for({{1, 400}, {9, 1}});
  bench.cached_for({{2, 200}, {3, 200}, {9, 1}});
  bench.cached_for({{1, 400}, {9, 1}});
  bench.cached_for({{4, 319}, {9, 1}});  // 96 too many
  EXPECT_EQ(bench.cached_for({{2, 200}, {3, 200}, {9, 1}}), 304);
}

TEST(Engine, CanEvictBackToAForkHoweverLittleIsNeeded) {
  for (const bool has_fork : {false, true}) {
    Bench bench({.cache_tokens = 1024, .page_tokens = 1, .evicts_whole_runs = true});
    bench.cached_for({{2, 200}, {3, 200}, {9, 1}});
    if (has_fork) bench.cached_for({{2, 200}, {8, 1}});
    bench.cached_for({{1, 400}, {9, 1}});
    bench.cached_for({{4, 319}, {9, 1}});
    EXPECT_EQ(bench.cached_for({{2, 200}, {3, 200}, {9, 1}}), has_fork ? 200 : 0);
  }
}

TEST(Engine, JobsThatArriveTogetherComputeTheirPrefixOnce) {
  Bench bench;
  for (JobId id = 1; id <= 3; ++id) bench.submit(id, {{100, 12'000}, {id, 100}, {9, 10}});
  bench.drain();
  EXPECT_EQ(bench.engine.totals().cached_tokens, 2 * 12'000);
  EXPECT_EQ(bench.outcomes[3].first_token_seconds, bench.outcomes[1].first_token_seconds);
}

TEST(Engine, NewJobJoinsTheBatchAtTheNextStepAndStallsIt) {
  Bench alone;
  Bench joined;
  for (Bench* bench : {&alone, &joined}) bench->submit(1, {{1, 100}, {2, 1000}});
  joined.wait_until(t0 + 1s);
  const double joins_at = to_seconds(joined.engine.next_step_end(joined.now) - t0);
  EXPECT_LT(joins_at, 1.0081);
  joined.submit(2, {{3, 4000}, {4, 1}});
  alone.drain();
  joined.drain();
  const double prefill = (4000 * 50e-6) + (1.75e-9 * 4000 * 2000);
  EXPECT_NEAR(joined.outcomes[2].first_token_seconds, joins_at + 8.05e-3 + prefill, 1e-5);
  EXPECT_NEAR(joined.outcomes[1].end_seconds - alone.outcomes[1].end_seconds, prefill, 1e-7);
}

TEST(Engine, JobsWaitInOrderForMemoryOrAPlaceInTheBatch) {
  for (const EngineSettings& settings : {EngineSettings{.cache_tokens = 1000}, EngineSettings{.sequences_max = 1}}) {
    Bench bench(settings);
    bench.submit(1, {{1, 500}, {9, 100}});
    bench.submit(2, {{2, 500}, {9, 100}});
    bench.submit(3, {{3, 10}, {9, 1}});
    bench.drain();
    EXPECT_GT(bench.outcomes[2].first_token_seconds, bench.outcomes[1].end_seconds);
    EXPECT_GE(bench.outcomes[3].first_token_seconds, bench.outcomes[2].first_token_seconds);
  }
}

TEST(Engine, TheNewestJobIsPreemptedWhenOutputsRunOutOfMemory) {
  Bench bench({.cache_tokens = 2000});
  bench.submit(1, {{1, 500}, {2, 1000}});
  bench.submit(2, {{3, 500}, {4, 1000}});
  bench.drain();
  EXPECT_LT(bench.outcomes[2].first_token_seconds, 0.1);
  EXPECT_EQ(bench.outcomes[1].preemptions, 0);
  EXPECT_EQ(bench.outcomes[2].preemptions, 1);
  EXPECT_GT(bench.outcomes[2].end_seconds, 1.4 * bench.outcomes[1].end_seconds);
  EXPECT_EQ(bench.engine.totals().prompt_tokens, 1000);
  EXPECT_EQ(bench.engine.totals().output_tokens, 2000);
  EXPECT_EQ(bench.engine.cache().held_tokens(), 0);
}

TEST(Engine, RunningJobsShareTheMemoryOfTheirPrefix) {
  Bench bench({.cache_tokens = 1000});
  for (JobId id = 1; id <= 3; ++id) bench.submit(id, {{100, 700}, {id, 100}});
  bench.wait_until(t0 + 200ms);
  EXPECT_EQ(bench.engine.running(), 3);
  EXPECT_EQ(bench.engine.cache().held_tokens(), 1000);
}

TEST(Engine, RefusesAJobLargerThanItsCache) {
  Engine engine({.cache_tokens = 1000});
  EXPECT_FALSE(engine.submit(job_of(1, {{1, 990}, {2, 11}}), t0));
  EXPECT_TRUE(engine.submit(job_of(2, {{1, 990}, {2, 10}}), t0));
}

TEST(Engine, AbortKeepsOnlyWhatWasComputed) {
  Bench bench;
  bench.submit(1, {{1, 30'000}, {2, 10}});
  bench.engine.abort(1, t0 + 1ms);
  bench.drain();
  EXPECT_TRUE(bench.outcomes.empty());
  EXPECT_EQ(bench.cached_for({{1, 30'000}, {2, 10}}), 8192);
}

TEST(Engine, RestartLosesJobsAndCache) {
  Bench bench({.sequences_max = 1});
  bench.submit(1, {{1, 160}, {2, 1000}});
  bench.submit(2, {{3, 160}, {2, 1000}});
  bench.engine.restart(t0 + 1s);
  bench.drain();
  EXPECT_TRUE(bench.outcomes[1].lost);
  EXPECT_TRUE(bench.outcomes[2].lost);
  EXPECT_EQ(bench.cached_for({{1, 160}, {2, 1}}), 0);
}

TEST(Engine, SlowingDownStretchesTheWorkThatIsLeft) {
  Bench steady;
  Bench slowed;
  for (Bench* bench : {&steady, &slowed}) bench->submit(1, {{1, 100}, {2, 1000}});
  slowed.wait_until(t0 + 2s);
  const double from = to_seconds(slowed.engine.next_step_end(slowed.now) - t0);
  slowed.engine.set_speed(0.1, slowed.now);
  steady.drain();
  slowed.drain();
  EXPECT_NEAR(slowed.outcomes[1].end_seconds - from, 10 * (steady.outcomes[1].end_seconds - from), 1e-6);
}

// Setting the speed ends a run of steps early, so doing it at every step gives an engine that skips none.
void drive_at_random(Bench& bench, bool single_steps) {
  Random random(7);
  const auto up_to = [&](std::uint64_t max) { return static_cast<std::uint32_t>(1 + random.below(max)); };
  for (JobId id = 1; id <= 400; ++id) {
    const Time arrival = bench.now + (up_to(300) * 1ms);
    while (single_steps && bench.engine.next_step_end(bench.now) < arrival) {
      bench.wait_until(bench.engine.next_step_end(bench.now));
      bench.engine.set_speed(1, bench.now);
    }
    bench.wait_until(arrival);
    bench.submit(id, {{up_to(12), 1500}, {random.next(), up_to(900)}, {random.next(), up_to(150)}});
    if (id % 5 == 0) bench.engine.abort(id - random.below(5), bench.now);
    ASSERT_LE(bench.engine.cache().used_tokens(),
              bench.engine.settings().cache_tokens + bench.engine.unwritten_tokens());
  }
  bench.drain();
}

TEST(Engine, SkippingStepsChangesNoResultAndLeaksNothing) {
  const EngineSettings settings{.cache_tokens = 12'000, .step_tokens_max = 1024};
  Bench skipping(settings);
  Bench stepping(settings);
  drive_at_random(skipping, false);
  drive_at_random(stepping, true);
  EXPECT_EQ(skipping.engine.cache().held_tokens(), 0);
  EXPECT_GE(skipping.engine.totals().finished_jobs, 320);
  for (const auto& [id, outcome] : skipping.outcomes) {
    EXPECT_LE(outcome.ends, 1);
    EXPECT_EQ(outcome.cached_tokens, stepping.outcomes[id].cached_tokens);
    EXPECT_NEAR(outcome.end_seconds, stepping.outcomes[id].end_seconds, 1e-5);
  }
}

}  // namespace
}  // namespace warmroute::sim
