// When `auto` prefers a replica that speculates.

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "prompts.hpp"

namespace warmroute::core {
namespace {

constexpr ReplicaId speculating = 1;

// Two replicas that prefill at 10,000 tokens a second, and write 100 tokens a reply.
struct SpeculationBench : Bench {
  explicit SpeculationBench(Duration its_token_time, bool marked = true) : Bench(2), token_times{20ms, its_token_time} {
    router.set_speculative(speculating, marked);
  }

  Fingerprint fresh(std::uint32_t tokens = 200) { return prompt_of({{++prompts, tokens}}); }

  Grant write(const Fingerprint& prompt) {
    const Admission admission = start(prompt);
    now += prompt.size_bytes / nominal_bytes_per_token * 100us;
    if (prompt.stream) router.first_token(admission.ticket, now);
    now += 100 * token_times.at(admission.grant->replica);
    router.finish(admission.ticket, Outcome::served, {.output_tokens = 100}, now);
    return *admission.grant;
  }

  // How many of 20 requests were moved for speculation's sake.
  template <class Make>
  int preferred(Make make) {
    int count = 0;
    for (int sent = 0; sent < 20; ++sent) count += write(make()).reason == Reason::speculative ? 1 : 0;
    return count;
  }
  int preferred() {
    return preferred([this] { return fresh(); });
  }

  std::array<Duration, 2> token_times;
  std::uint64_t prompts = 0;
};

TEST(Speculation, IsPreferredOnlyOnceItIsMeasuredToBeFaster) {
  SpeculationBench bench(10ms);
  for (int sent = 0; sent < 8; ++sent) EXPECT_EQ(bench.write(bench.fresh()).reason, Reason::cold);
  EXPECT_GT(bench.preferred(), 0);
  for (int sent = 0; sent < 10; ++sent) EXPECT_EQ(bench.write(bench.fresh()).replica, speculating);
}

TEST(Speculation, IsMeasuredFromPlainRepliesToo) {
  SpeculationBench bench(10ms);
  const auto plain = [&bench] {
    auto prompt = bench.fresh();
    prompt.stream = false;
    return prompt;
  };
  EXPECT_GT(bench.preferred(plain), 0);
}

TEST(Speculation, ChangesNoChoiceWhereItGainsNothing) {
  for (const Duration token_time : {19ms, 20ms, 30ms}) {
    SpeculationBench marked(token_time);
    SpeculationBench unmarked(token_time, /*marked=*/false);
    for (int sent = 0; sent < 50; ++sent) {
      EXPECT_EQ(marked.write(marked.fresh()).replica, unmarked.write(unmarked.fresh()).replica);
    }
  }
}

TEST(Speculation, NeedsTheMark) { EXPECT_EQ(SpeculationBench(10ms, /*marked=*/false).preferred(), 0); }

TEST(Speculation, IsLostWhenTheReplicaSlowsDown) {
  SpeculationBench bench(10ms);
  ASSERT_GT(bench.preferred(), 0);
  bench.token_times[speculating] = 30ms;
  bench.preferred();
  EXPECT_EQ(bench.preferred(), 0);
}

TEST(Speculation, IsNotForShortRepliesOrLongPrefills) {
  SpeculationBench bench(10ms);
  ASSERT_GT(bench.preferred(), 0);
  const auto reason_for = [&bench](const Fingerprint& prompt) {
    const Admission admission = bench.start(prompt);
    bench.router.cancel(admission.ticket, bench.now);
    return admission.grant->reason;
  };
  for (int sent = 0; sent < 4; ++sent) {
    auto brief = bench.fresh();
    brief.output_tokens_max = 5;
    EXPECT_EQ(reason_for(brief), Reason::cold);
  }
  for (int sent = 0; sent < 4; ++sent) EXPECT_EQ(reason_for(bench.fresh(100'000)), Reason::cold);
}

TEST(Speculation, LeavesALongConversationWithItsCache) {
  SpeculationBench bench(10ms);
  ASSERT_EQ(bench.write(prompt_of({{1000, 30'000}})).replica, 0);
  bench.write(bench.fresh(30'000));  // so that neither cache is the emptier, and both replicas get measured
  ASSERT_GT(bench.preferred(), 0);
  EXPECT_EQ(bench.write(prompt_of({{1000, 30'000}, {1001, 100}})).replica, 0);
}

TEST(Speculation, IsLostUnderLoad) {
  SpeculationBench bench(10ms);
  ASSERT_GT(bench.preferred(), 0);
  ASSERT_EQ(bench.start(bench.fresh()).grant->replica, speculating);
  for (int sent = 0; sent < 39; ++sent) EXPECT_NE(bench.start(bench.fresh()).grant->reason, Reason::speculative);
  EXPECT_NEAR(bench.router.fleet()[speculating].load.in_flight(), 20, 3);
}

}  // namespace
}  // namespace warmroute::core
