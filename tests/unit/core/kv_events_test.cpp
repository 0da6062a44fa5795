#include <gtest/gtest.h>

#include <functional>

#include "base/random.hpp"
#include "core/events/block_mirror.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

using Tokens = std::vector<std::uint32_t>;

Tokens tokens_of(const std::vector<Part>& parts) {
  Tokens tokens;
  for (const Part part : parts) {
    for (std::uint32_t at = 0; at < part.tokens; ++at) tokens.push_back(chain(part.id, at) % 100'000);
  }
  return tokens;
}

struct Paging {
  std::uint32_t block_tokens = 16;
  Hash seed = 1;
  Tier tier = Tier::gpu;
};

// The whole blocks from token `from` on.
KvEvent stored(const Tokens& tokens, Paging paging = {}, std::uint32_t from = 0) {
  KvEvent event{.tier = paging.tier, .block_tokens = paging.block_tokens};
  Hash hash = paging.seed;
  for (std::size_t start = 0; start + paging.block_tokens <= tokens.size(); start += paging.block_tokens) {
    const auto block = std::span(tokens).subspan(start, paging.block_tokens);
    hash = chain(hash, key_of(block));
    if (start < from) {
      event.parent = hash;
    } else {
      event.hashes.push_back(hash);
      event.tokens.insert(event.tokens.end(), block.begin(), block.end());
    }
  }
  return event;
}

KvEvent removed(const KvEvent& blocks) {
  return {.kind = KvEvent::Kind::removed, .tier = blocks.tier, .group = blocks.group, .hashes = blocks.hashes};
}

TierReach reach_in(const BlockMirror& mirror, const Tokens& tokens, Time now = {}) {
  return mirror.reach(marks_of(tokens), static_cast<std::uint32_t>(tokens.size()), 0, now);
}

Fingerprint ids_prompt(const std::vector<Part>& parts) {
  Fingerprint prompt = prompt_of(parts);
  prompt.token_ids = true;
  prompt.token_marks = marks_of(tokens_of(parts));
  return prompt;
}

struct FedBench : Bench {
  explicit FedBench(std::uint32_t replicas) : Bench(replicas) {
    for (ReplicaId id = 0; id < replicas; ++id) {
      router.kv_feeds().start(id);
      feed(id).connected(true);
    }
  }

  KvFeed& feed(ReplicaId id = 0) { return *router.kv_feeds().find(id); }

  void announce(ReplicaId id, const KvEvent& event) {
    feed(id).apply(event, now);
    feed(id).settle(now);
    router.heed_kv_feed(id);
  }

  // A text prompt, whose tokens the replica tells and whose blocks from `new_from` on it announces.
  Grant serve_text(const std::vector<Part>& parts, std::uint32_t new_from = 0,
                   std::optional<std::uint32_t> cached = {}) {
    const Fingerprint prompt = prompt_of(parts);
    const Admission admission = start(prompt);
    const ReplicaId id = admission.grant.value().replica;
    feed(id).offer({.ticket = admission.ticket, .model = "m", .blocks = prompt.blocks, .tokens = tokens_of(parts)},
                   now);
    if (const auto event = stored(tokens_of(parts), {}, new_from); !event.hashes.empty()) announce(id, event);
    finish(admission.ticket, prompt, cached);
    return admission.grant.value();
  }

  Grant peek(const Fingerprint& prompt) {
    const Admission admission = start(prompt);
    router.finish(admission.ticket, Outcome::rejected, {}, now);
    return admission.grant.value();
  }
};

TEST(BlockMirror, ABlockStoredTwiceStaysUntilRemovedTwice) {
  const Tokens tokens = tokens_of({{1, 64}});
  BlockMirror mirror;
  mirror.store(stored(tokens), {});
  mirror.store(stored(tokens), {});
  mirror.remove(removed(stored(tokens)));
  EXPECT_EQ(reach_in(mirror, tokens)[0], 64U);
  mirror.remove(removed(stored(tokens)));
  EXPECT_EQ(reach_in(mirror, tokens)[0], 0U);
}

TEST(BlockMirror, AnotherGroupsRemovalTakesNothing) {
  const Tokens tokens = tokens_of({{1, 64}});
  BlockMirror mirror;
  mirror.store(stored(tokens), {});
  KvEvent window = removed(stored(tokens));
  window.group = 1;
  mirror.remove(window);
  EXPECT_EQ(reach_in(mirror, tokens)[0], 64U);
}

TEST(BlockMirror, APlaceholderNamesABlockThatTheGpuHasJustLost) {
  const Tokens tokens = tokens_of({{1, 256}});
  const KvEvent blocks = stored(tokens);
  BlockMirror mirror;
  mirror.store(blocks, {});
  mirror.remove(removed(stored(tokens, {}, 64)));
  // Chunks of four blocks, each named by its last.
  mirror.store({.tier = Tier::cpu, .hashes = {blocks.hashes[7], blocks.hashes[11], 12345}}, {});
  EXPECT_EQ(reach_in(mirror, tokens), (TierReach{64, 192, 192}));
  EXPECT_EQ(mirror.unplaced(), 1U);
}

TEST(BlockMirror, ATierThatNeverRemovesIsBelievedForAWhile) {
  const Tokens tokens = tokens_of({{1, 600}});
  BlockMirror mirror;
  mirror.store(stored(tokens, {.block_tokens = 256, .seed = 9, .tier = Tier::cpu}), {});
  EXPECT_EQ(reach_in(mirror, tokens, Time(9min))[1], 512U);
  EXPECT_EQ(reach_in(mirror, tokens, Time(11min))[1], 0U);
}

TEST(BlockMirror, SaltedBlocksAreNotThePlainOnes) {
  const Tokens tokens = tokens_of({{1, 64}});
  KvEvent salted = stored(tokens);
  salted.extra_keys = {7};
  BlockMirror mirror;
  mirror.store(salted, {});
  EXPECT_EQ(reach_in(mirror, tokens)[0], 0U);
}

TEST(BlockMirror, ASaltReachesBlocksThatCameBeforeTheirParent) {
  const Tokens tokens = tokens_of({{1, 64}});
  KvEvent head = stored(tokens_of({{1, 32}}));
  head.extra_keys = {salt_key("a"), 0};
  BlockMirror mirror;
  mirror.store(stored(tokens, {}, 32), {});
  mirror.store(head, {});
  EXPECT_EQ(mirror.reach(marks_of(tokens, salt_key("a")), 64, 0, {})[0], 64U);
  EXPECT_EQ(mirror.reach(marks_of(tokens, salt_key("b")), 64, 0, {})[0], 0U);
  EXPECT_EQ(reach_in(mirror, tokens)[0], 0U);
}

TEST(KvEvents, NonsenseStaysWithinItsMemoryAndEnds) {
  FedBench bench(1);
  bench.feed().set_bytes_max(8 << 10);
  Random random(1);
  for (int round = 0; round < 3000; ++round) {
    const std::vector<Part> parts{{random.below(4), 32}, {random.below(4), 40}};
    KvEvent event = stored(tokens_of(parts), {.tier = static_cast<Tier>(random.below(3))}, 16 * random.below(3));
    for (Hash& hash : event.hashes) hash = random.below(40);  // cycles, and one hash for different tokens
    if (event.parent) event.parent = random.below(40);
    bench.announce(0, random.below(3) == 0 ? removed(event) : event);
    if (round % 10 == 0) bench.serve_text(parts, 16);
  }
  EXPECT_GT(bench.feed().status().overflows, 0U);
}

TEST(KvEvents, AnEvictionByOthersShortensThePrediction) {
  FedBench bench(1);
  bench.serve_text({{1, 1024}});
  EXPECT_EQ(bench.peek(prompt_of({{1, 1024}})).expected_cached_tokens, 1008U);
  bench.announce(0, removed(stored(tokens_of({{1, 1024}}), {}, 336)));
  EXPECT_EQ(bench.peek(prompt_of({{1, 1024}})).expected_cached_tokens, 336U);
}

TEST(KvEvents, TheNextTurnFindsItsOwnReply) {
  FedBench bench(1);
  bench.serve_text({{1, 500}});
  bench.announce(0, stored(tokens_of({{1, 500}, {2, 200}}), {}, 496));
  bench.announce(0, stored(tokens_of({{1, 496}, {3, 900}}), {}, 496));
  EXPECT_EQ(bench.peek(prompt_of({{1, 500}, {2, 200}, {4, 50}})).expected_cached_tokens, 688U);
}

// A prompt of 500 tokens and a reply of 201, whose text gives `again`. The result is what the next turn expects.
std::uint32_t expected_after_reply(std::uint32_t block_tokens, const std::function<Tokens(Tokens)>& again) {
  FedBench bench(1);
  const Paging paging{.block_tokens = block_tokens};
  const Fingerprint prompt = prompt_of({{1, 500}});
  const Ticket ticket = bench.start(prompt).ticket;
  bench.feed().offer({.ticket = ticket, .model = "m", .blocks = prompt.blocks, .tokens = tokens_of({{1, 500}})},
                     bench.now);
  const auto announce = [&](const std::vector<Part>& parts, std::uint32_t from) {
    bench.announce(0, stored(tokens_of(parts), paging, from / block_tokens * block_tokens));
  };
  announce({{1, 500}}, 0);
  announce({{1, 500}, {2, 100}}, 500);
  announce({{1, 480}, {9, 300}}, 480);  // another's
  bench.router.finish(ticket, Outcome::served, {.prompt_tokens = 500, .output_tokens = 201}, bench.now);
  EXPECT_FALSE(bench.feed().take_reply(bench.now)) << "its last blocks are still to come";
  announce({{1, 500}, {2, 200}}, 600);
  const HeardReply reply = bench.feed().take_reply(bench.now).value();
  bench.feed().bind_reply(reply, again(reply.tokens));
  return bench.peek(prompt_of({{1, 500}, {2, 200}, {4, 50}})).expected_cached_tokens;
}

TEST(KvEvents, TheNextTurnFindsAsMuchOfAReplyAsItsTextGivesBack) {
  const auto same = [](Tokens tokens) { return tokens; };
  EXPECT_EQ(expected_after_reply(1, same), 700U);
  EXPECT_EQ(expected_after_reply(32, same), 672U);
  // The tokens begin at 480, and the text's first word is cut otherwise.
  const auto merged_at_570 = [](Tokens tokens) {
    ++tokens.at(90);
    tokens.insert(tokens.begin() + 1, 7);
    return tokens;
  };
  EXPECT_EQ(expected_after_reply(1, merged_at_570), 570U);
  EXPECT_EQ(expected_after_reply(32, merged_at_570), 544U);
  EXPECT_EQ(expected_after_reply(32, [](const Tokens&) { return Tokens(); }), 672U);
}

TEST(KvEvents, ANextTurnThatOvertakesTheEventsOfItsReplyIsExpectedToFindIt) {
  FedBench bench(1);
  const Fingerprint prompt = prompt_of({{1, 500}});
  const Ticket ticket = bench.start(prompt).ticket;
  bench.feed().offer({.ticket = ticket, .model = "m", .blocks = prompt.blocks, .tokens = tokens_of({{1, 500}})},
                     bench.now);
  bench.announce(0, stored(tokens_of({{1, 500}}), {.block_tokens = 1}));
  bench.router.finish(ticket, Outcome::served, {.prompt_tokens = 500, .output_tokens = 41}, bench.now);
  EXPECT_EQ(bench.peek(prompt_of({{1, 500}, {2, 40}, {4, 50}})).expected_cached_tokens, 540U);
}

TEST(KvEvents, AnOpeningThatIsStillBeingComputedIsCountedInTheEnginesTokens) {
  FedBench bench(1);
  bench.announce(0, stored(tokens_of({{9, 16}})));
  const Fingerprint first = prompt_of({{1, 1024}, {2, 64}});
  bench.feed().offer({.ticket = bench.start(first).ticket,
                      .model = "m",
                      .blocks = first.blocks,
                      .tokens = tokens_of({{1, 640}, {2, 64}}),
                      .opening = {.blocks = 16, .tokens = 640}},
                     bench.now);
  EXPECT_EQ(bench.peek(prompt_of({{1, 1024}, {3, 64}})).expected_cached_tokens, 640U);
}

TEST(KvEvents, AGapPutsBeliefsInDoubt) {
  FedBench bench(2);
  const ReplicaId home = bench.serve_text({{1, 1024}}).replica;
  bench.feed(home).lost();
  bench.router.heed_kv_feed(home);
  const Grant grant = bench.peek(prompt_of({{1, 1024}}));
  EXPECT_EQ(grant.replica, home);
  EXPECT_EQ(grant.expected_cached_tokens, 0U);
  EXPECT_EQ(bench.feed(home).status().gaps, 1U);
}

TEST(KvEvents, ARestartOrAClearingEndsBeliefs) {
  for (const bool restart : {true, false}) {
    FedBench bench(1);
    bench.serve_text({{1, 1024}});
    if (restart) bench.feed().restarted();
    bench.announce(0, restart ? stored(tokens_of({{2, 16}})) : KvEvent{.kind = KvEvent::Kind::cleared});
    EXPECT_EQ(bench.peek(prompt_of({{1, 1024}})).reason, Reason::cold);
  }
}

TEST(KvEvents, UnknownParentsArePlacedWithinATurn) {
  FedBench bench(2);
  const std::vector<Part> turn{{1, 1024}, {2, 128}};
  const ReplicaId home = bench.serve_text(turn, 1024).replica;
  EXPECT_EQ(bench.feed(home).status().bound_prompts, 1U);
  const Grant grant = bench.peek(prompt_of({{1, 1024}, {2, 128}, {3, 64}}));
  EXPECT_EQ(grant.replica, home);
  EXPECT_EQ(grant.expected_cached_tokens, 1152U);

  bench.announce(home, removed(stored(tokens_of(turn), {}, 1024)));
  EXPECT_EQ(bench.peek(prompt_of(turn)).expected_cached_tokens, 1024U);
  bench.announce(home, removed(stored(tokens_of(turn))));
  EXPECT_EQ(bench.peek(prompt_of(turn)).expected_cached_tokens, 0U);
}

TEST(KvEvents, BlockSizesAreLearnedForEachReplica) {
  FedBench bench(3);
  const std::array<std::uint32_t, 3> sizes{16, 64, 2096};
  for (ReplicaId id = 0; id < 3; ++id) {
    bench.announce(id, stored(tokens_of({{id, 5000}}), {.block_tokens = sizes.at(id), .seed = id + 1}));
  }
  for (ReplicaId id = 0; id < 3; ++id) {
    const Grant grant = bench.peek(ids_prompt({{id, 5000}}));
    EXPECT_EQ(grant.replica, id);
    EXPECT_EQ(grant.expected_cached_tokens, 5000 / sizes.at(id) * sizes.at(id));
    EXPECT_EQ(bench.feed(id).status().block_tokens, sizes.at(id));
  }
}

TEST(KvEvents, GpuBeatsCpuAndOtherAdaptersAndWindowsEarnNothing) {
  FedBench bench(4);
  const Tokens tokens = tokens_of({{1, 2048}});
  KvEvent adapted = stored(tokens);
  adapted.adapter = "other";
  KvEvent window = stored(tokens);
  window.full_attention = false;
  bench.announce(0, window);
  bench.announce(1, adapted);
  bench.announce(2, stored(tokens, {.tier = Tier::cpu}));
  bench.announce(3, stored(tokens));
  const Fingerprint prompt = ids_prompt({{1, 2048}, {2, 8}});
  for (const ReplicaId best : {3U, 2U}) {
    const Grant grant = bench.peek(prompt);
    EXPECT_EQ(grant.replica, best);
    EXPECT_EQ(grant.expected_cached_tokens, 2048U);
    bench.router.set_membership(best, Replica::Membership::draining);
  }
  EXPECT_EQ(bench.peek(prompt).reason, Reason::cold);
  Fingerprint for_adapter = prompt;
  for_adapter.model = "other";
  EXPECT_EQ(bench.peek(for_adapter).expected_cached_tokens, 2048U);
}

TEST(KvEvents, LastingDisagreementFallsBackAndAgreementReturns) {
  FedBench bench(1);
  const Fingerprint prompt = prompt_of({{1, 1024}});
  bench.serve_text({{1, 1024}});
  bench.announce(0, removed(stored(tokens_of({{1, 1024}}))));
  for (int count = 0; count < 8; ++count) EXPECT_EQ(bench.serve(prompt, 1008).expected_cached_tokens, 0U);
  EXPECT_EQ(bench.feed().state(), FeedState::disagreeing);
  EXPECT_EQ(bench.serve(prompt, 1008).expected_cached_tokens, 1024U);

  bench.announce(0, stored(tokens_of({{1, 1024}})));
  for (int count = 0; count < 16; ++count) bench.serve(prompt, 1008);
  EXPECT_EQ(bench.feed().state(), FeedState::live);
}

TEST(KvEvents, ANewTemplateIsLearnedFromTheNextPrompt) {
  FedBench bench(1);
  bench.serve_text({{1, 1024}});
  bench.announce(0, removed(stored(tokens_of({{1, 1024}}))));
  const Tokens retold = tokens_of({{9, 32}, {1, 1024}});
  bench.announce(0, stored(retold));
  const Fingerprint prompt = prompt_of({{1, 1024}});
  ASSERT_TRUE(bench.feed().wants_tokens(prompt.blocks, bench.now));
  bench.feed().offer({.model = "m", .blocks = prompt.blocks, .tokens = retold}, bench.now);
  EXPECT_EQ(bench.peek(prompt).expected_cached_tokens, 1040U);
  EXPECT_FALSE(bench.feed().wants_tokens(prompt.blocks, bench.now));
}

TEST(KvEvents, AFeedThatAnnouncesNothingIsSilentUntilItDoes) {
  FedBench bench(1);
  bench.serve_text({{1, 1024}});
  for (std::uint64_t id = 2; id < 5; ++id) bench.serve(prompt_of({{id, 512}}), 0);
  bench.feed().review(bench.now);
  EXPECT_EQ(bench.feed().state(), FeedState::live);
  bench.feed().review(bench.now += 2s);
  EXPECT_EQ(bench.feed().state(), FeedState::silent);
  bench.serve_text({{5, 64}});
  EXPECT_EQ(bench.feed().state(), FeedState::live);
}

FeedState state_after(FedBench& bench, std::uint64_t prompts, std::uint32_t tokens, std::optional<std::uint32_t> cached,
                      bool may_skip_cache = false) {
  for (std::uint64_t count = 0; count < prompts; ++count) {
    Fingerprint prompt =
        prompt_of({{static_cast<std::uint64_t>((bench.now += 1s).time_since_epoch().count()), tokens}});
    prompt.may_skip_cache = may_skip_cache;
    bench.serve(prompt, cached);
  }
  bench.feed().review(bench.now += 2s);
  return bench.feed().state();
}

TEST(KvEvents, AFeedWithNothingToAnnounceIsNotSilent) {
  FedBench bench(1);
  EXPECT_EQ(state_after(bench, 20, 500, 0), FeedState::waiting) << "a block may be larger";
  bench.router.observe(0, EngineReport{.page_tokens = 128}, bench.now);
  EXPECT_EQ(state_after(bench, 20, 100, 0), FeedState::waiting);
  EXPECT_EQ(state_after(bench, 20, 500, 384), FeedState::waiting) << "cached before we came";
  EXPECT_EQ(state_after(bench, 20, 500, 0, /*may_skip_cache=*/true), FeedState::waiting);
  EXPECT_EQ(state_after(bench, 8, 500, std::nullopt), FeedState::waiting);
  EXPECT_EQ(state_after(bench, 1, 500, std::nullopt), FeedState::silent);
}

TEST(KvEvents, AMissThatTheRequestExplainsIsNoDisagreement) {
  FedBench bench(1);
  bench.serve_text({{1, 1024}});
  Fingerprint skipping = prompt_of({{1, 1024}});
  skipping.may_skip_cache = true;
  for (int count = 0; count < 16; ++count) bench.serve(skipping, 0);
  bench.feed().review(bench.now += 2s);
  EXPECT_EQ(bench.feed().state(), FeedState::live);
  EXPECT_EQ(bench.feed().status().predictions, 0U);
}

TEST(KvEvents, OnlyAnEvictionDuringARequestsWaitExcusesItsMiss) {
  for (const bool evicts : {true, false}) {
    FedBench bench(1);
    bench.serve_text({{1, 1024}});
    const Fingerprint prompt = prompt_of({{1, 1024}});
    for (int count = 0; count < 8; ++count) {
      const Ticket ticket = bench.start(prompt).ticket;
      if (evicts) bench.announce(0, removed(stored(tokens_of({{1, 1024}}))));
      bench.announce(0, stored(tokens_of({{1, 1024}})));
      bench.finish(ticket, prompt, 0);
    }
    EXPECT_EQ(bench.feed().state(), evicts ? FeedState::live : FeedState::disagreeing);
    EXPECT_EQ(bench.feed().status().predictions_within_block, 0U);
  }
}

TEST(KvEvents, PromptsCachedBeforeWeListenedAreNoDisagreement) {
  FedBench bench(1);
  bench.serve_text({{1, 1024}});
  for (std::uint64_t id = 2; id < 18; ++id) bench.serve_text({{id, 1024}}, 1024, 1008);
  bench.feed().review(bench.now += 2s);
  EXPECT_EQ(bench.feed().state(), FeedState::live);
  EXPECT_EQ(bench.feed().status().unbound_prompts, 16U);
}

}  // namespace
}  // namespace warmroute::core
