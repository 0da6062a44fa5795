#include <gtest/gtest.h>

#include <list>
#include <map>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

constexpr std::uint32_t bytes = nominal_bytes_per_token;

class Index : public testing::Test {
 protected:
  explicit Index(std::size_t bytes_max = 1U << 30U) : index(bytes_max) {
    index.reserve_replicas(2);
    index.cache(0).resize(1U << 30U);
    index.cache(1).resize(1U << 30U);
  }

  PrefixIndex::Pin pin(const Fingerprint& prompt, ReplicaId replica = 0) {
    index.match(prompt.blocks);
    return index.pin(prompt.blocks, replica, {});
  }
  void store(const Fingerprint& prompt, ReplicaId replica = 0) { index.release(pin(prompt, replica), true, 0, {}); }
  std::uint32_t held_tokens(const Fingerprint& prompt, ReplicaId replica = 0) {
    return index.match(prompt.blocks).reach[replica].held_bytes / bytes;
  }

  PrefixIndex index;
};

TEST_F(Index, AReplicaHoldsOnlyWhatWasSentThere) {
  store(prompt_of({{1, 1000}, {2, 500}}), 0);
  store(prompt_of({{1, 1000}, {3, 300}}), 1);
  const auto longer = prompt_of({{1, 1000}, {2, 500}, {4, 100}});
  EXPECT_EQ(held_tokens(longer, 0), 1500);
  EXPECT_EQ(held_tokens(longer, 1), 1000);
  EXPECT_EQ(held_tokens(prompt_of({{1, 640}})), 640);
  EXPECT_EQ(held_tokens(prompt_of({{2, 500}})), 0);
}

TEST_F(Index, StoringInSeveralCachesIsAsAPinAndAReleaseInEach) {
  PrefixIndex at_once(1U << 30U);
  at_once.reserve_replicas(2);
  for (PrefixIndex* each : {&index, &at_once}) each->cache(0).resize(20'000 * bytes);
  at_once.cache(1).resize(1U << 30U);
  Random random(1);
  for (std::uint64_t turn = 0; turn < 500; ++turn) {
    const auto prompt = prompt_of({{1 + random.below(40), 640}, {100 + random.below(3), 320}});
    for (const ReplicaId id : {0, 1}) {
      EXPECT_EQ(at_once.match(prompt.blocks).reach[id].held_bytes / bytes, held_tokens(prompt, id)) << turn;
    }
    at_once.match(prompt.blocks);
    at_once.store(prompt.blocks, std::array<ReplicaId, 2>{0, 1}, 0, {});
    for (const ReplicaId id : {0, 1}) store(prompt, id);
  }
  for (const ReplicaId id : {0, 1}) EXPECT_EQ(at_once.cache(id).used_bytes(), index.cache(id).used_bytes());
}

TEST_F(Index, APromptCountsFromItsDispatch) {
  const auto prompt = prompt_of({{1, 1000}});
  const auto running = pin(prompt);
  EXPECT_EQ(held_tokens(prompt), 1000);
  EXPECT_EQ(PrefixIndex::blocks_of(running), prompt.blocks);
}

TEST_F(Index, APromptThatWasNeverComputedLeavesOnlyWhatWasThereBefore) {
  store(prompt_of({{1, 1000}}));
  const auto prompt = prompt_of({{1, 1000}, {2, 500}});
  index.release(pin(prompt), false, 0, {});
  EXPECT_EQ(held_tokens(prompt), 1000);
}

TEST_F(Index, AFullCacheLosesItsOldestPromptTailFirst) {
  index.cache(0).resize(std::uint64_t{2500} * bytes);
  for (std::uint64_t id = 1; id <= 3; ++id) store(prompt_of({{id, 1000}}));
  EXPECT_EQ(held_tokens(prompt_of({{1, 1000}})), 500);
  EXPECT_EQ(held_tokens(prompt_of({{2, 1000}})), 1000);
}

// The reference: a plain list of blocks, most recent first.
class BlockLru {
 public:
  explicit BlockLru(std::size_t capacity_blocks) : capacity_blocks_(capacity_blocks) {}

  std::uint32_t use(const std::vector<Block>& blocks) {
    const auto missing = std::ranges::find_if(blocks, [&](auto& block) { return !places_.contains(block.hash); });
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      if (places_.contains(block->hash)) order_.erase(places_[block->hash]);
      places_[block->hash] = order_.insert(order_.begin(), block->hash);
    }
    for (; order_.size() > capacity_blocks_; order_.pop_back()) places_.erase(order_.back());
    return missing == blocks.begin() ? 0 : std::prev(missing)->end_bytes / bytes;
  }

 private:
  std::size_t capacity_blocks_;
  std::list<Hash> order_;
  std::map<Hash, std::list<Hash>::iterator> places_;
};

TEST_F(Index, AgreesWithAnExactLruOnNearlyEveryRequest) {
  constexpr std::uint32_t capacity_blocks = 2000;
  index.cache(0).resize(std::uint64_t{capacity_blocks} * 64 * bytes);
  BlockLru reference(capacity_blocks);
  Random random(3);
  int disagreements = 0;
  int hits = 0;
  constexpr int requests = 4000;
  for (int count = 0; count < requests; ++count) {
    const auto prompt = prompt_of({{random.below(150), 640}, {random.below(3), 320}, {random.next(), 128}});
    const std::uint32_t believed = held_tokens(prompt);
    const std::uint32_t truth = reference.use(prompt.blocks);
    store(prompt);
    disagreements += std::abs(static_cast<int>(believed - truth)) >= 64 ? 1 : 0;
    hits += truth > 0 ? 1 : 0;
  }
  EXPECT_NEAR(hits, requests / 2.0, requests / 5.0) << "the workload must have both hits and evictions";
  EXPECT_LT(disagreements, requests / 50);
}

TEST_F(Index, MemoryFollowsTheCachesAndNotTheTraffic) {
  index.cache(0).resize(100'000);
  std::size_t halfway = 0;
  for (std::uint64_t id = 0; id < 20'000; ++id) {
    store(prompt_of({{id, 1000}}));
    if (id == 10'000) halfway = index.size_bytes();
  }
  EXPECT_LT(index.size_bytes(), halfway * 3 / 2);
}

class SmallIndex : public Index {
 protected:
  static constexpr std::size_t budget = 100'000;
  SmallIndex() : Index(budget) {}
};

TEST_F(SmallIndex, TheOldestBeliefsGoAndRunningRequestsStay) {
  const auto running = prompt_of({{1'000'000, 1000}});
  const auto held = pin(running);
  for (std::uint64_t id = 0; id < 5000; ++id) {
    store(prompt_of({{id / 4, 500}, {id, 500}}), id % 2);
    ASSERT_LE(index.size_bytes(), budget);
  }
  EXPECT_EQ(held_tokens(prompt_of({{0, 500}})), 0);
  EXPECT_EQ(held_tokens(prompt_of({{4999 / 4, 500}})), 500);
  EXPECT_EQ(held_tokens(running), 1000);
  index.release(held, true, 0, {});
}

}  // namespace
}  // namespace warmroute::core
