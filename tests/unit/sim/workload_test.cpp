#include "lab/sim/workload.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "lab/sim/generators.hpp"

namespace warmroute::sim {
namespace {

Session two_turns(std::uint64_t id) {
  return {.preamble = {{1, 1100}}, .turns = {{{id, 100}, {id + 1, 50}}, {{id + 2, 30}, {id + 3, 20}}}};
}

TEST(Workload, ATurnsPromptExtendsTheTurnBeforeAndItsOutput) {
  const auto first = chunks_of(two_turns(10), 0);
  const auto second = chunks_of(two_turns(10), 1);
  ASSERT_EQ(second.size(), 5);
  EXPECT_TRUE(std::equal(first.begin(), first.end(), second.begin()));
  EXPECT_EQ(prompt_tokens_of(two_turns(10), 1), 1280);
}

TEST(Workload, FingerprintsHaveShortBlocksAndPartWhereThePromptsDo) {
  const Fingerprint one = fingerprint_of(chunks_of(two_turns(10), 0), 4096);
  const Fingerprint other = fingerprint_of(chunks_of(two_turns(20), 0), 4096);
  std::vector<std::uint32_t> ends;
  for (const Block& block : one.blocks) ends.push_back(block.end_bytes / nominal_bytes_per_token);
  ASSERT_EQ(ends, (std::vector<std::uint32_t>{512, 1024, 1100, 1200}));
  EXPECT_EQ(one.blocks[2], other.blocks[2]);
  EXPECT_NE(one.blocks[3], other.blocks[3]);
  EXPECT_EQ(one.head_hash, other.head_hash);
  EXPECT_NE(fingerprint_of(chunks_of(two_turns(10), 0), 4500).head_hash,
            fingerprint_of(chunks_of(two_turns(20), 0), 4500).head_hash);
}

TEST(Workload, TextHasOneWordForEachToken) {
  const std::string text = text_of({1, 500});
  EXPECT_EQ(std::ranges::count(text, ' '), 499);
  EXPECT_EQ(text, text_of({1, 500}));
  EXPECT_NE(text, text_of({2, 500}));
}

TEST(Workload, CeilingMissesEachInputOnce) {
  const Workload workload{.sessions = {two_turns(10), two_turns(20)}};
  EXPECT_DOUBLE_EQ(ceiling_hit_rate(workload), 1 - ((1100.0 + (2 * 130)) / (2 * (1200 + 1280))));
}

TEST(Generators, ASeedDecidesTheWorkload) {
  const Conversations shape{.conversations = 5};
  EXPECT_TRUE(generate(shape, 1) == generate(shape, 1));
  EXPECT_FALSE(generate(shape, 1) == generate(shape, 2));
}

TEST(Generators, SharedPrefixesArriveAtTheirRateAndOfferTheirReuse) {
  const Workload workload = generate(SharedPrefixes{.requests = 2000, .requests_per_second = 20, .prefixes = 100}, 1);
  EXPECT_EQ(count_requests(workload), 2000);
  EXPECT_NEAR(to_seconds(workload.sessions.back().turns[0].delay), 100, 7);
  EXPECT_NEAR(ceiling_hit_rate(workload), 0.95 * 8192 / (8192 + 800), 0.005);
}

}  // namespace
}  // namespace warmroute::sim
