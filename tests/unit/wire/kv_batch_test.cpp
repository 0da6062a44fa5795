#include "wire/kv_batch.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>

#include "wire/msgpack.hpp"

namespace warmroute::wire {
namespace {

std::string as_msgpack(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_msgpack(value, bytes);
  return bytes;
}

std::string kv_payload(const std::string& events) {
  return as_msgpack(nlohmann::json::parse("[1.5,[" + events + "],0]"));
}

KvEvent only_kv_event(const std::string& event) {
  const KvBatch batch = read_kv_batch(kv_payload(event));
  EXPECT_EQ(batch.events.size(), 1U) << event;
  return batch.events.empty() ? KvEvent{} : batch.events.front();
}

KvEvent stored_with(const std::string& fields) {
  return only_kv_event(R"({"type":"BlockStored","block_hashes":[1,2],"token_ids":[5,6],"block_size":1,)" + fields +
                       "}");
}

TEST(KvBatch, ReadsEveryFormOfAStore) {
  for (const char* form : {
           R"(["BlockStored",[11,12],10,[1,2,300,70000],2,null])",
           R"(["BlockStored",[11,12],10,[1,2,300,70000],2,null,"GPU",null,[null,null],0,"full_attention",null,"new"])",
           R"(["BlockStored",[11,12],10,[[1,2],[2,300],[300,70000],[70000,5]],2,null,"GPU",{}])",
           R"({"type":"BlockStored","block_hashes":[11,12],"parent_block_hash":10,"token_ids":[1,2,300,70000],
               "block_size":2,"novel":{"a":[true,1.5]}})",
       }) {
    const KvEvent event = only_kv_event(form);
    EXPECT_EQ(event.kind, KvEvent::Kind::stored);
    EXPECT_THAT(event.hashes, testing::ElementsAre(11, 12));
    EXPECT_EQ(event.parent, 10U);
    EXPECT_THAT(event.tokens, testing::ElementsAre(1, 2, 300, 70000));
    EXPECT_EQ(event.block_tokens, 2U);
    EXPECT_TRUE(event.tier == Tier::gpu && event.full_attention && event.adapter.empty());
    EXPECT_THAT(event.extra_keys, testing::Each(0U));
  }
}

TEST(KvBatch, ReadsRemovalsAndClearing) {
  for (const char* form : {R"(["BlockRemoved",[12],"CPU",3])",
                           R"({"type":"BlockRemoved","block_hashes":[12],"medium":"CPU","group_idx":3})"}) {
    const KvEvent event = only_kv_event(form);
    EXPECT_TRUE(event.kind == KvEvent::Kind::removed && event.tier == Tier::cpu && event.group == 3);
    EXPECT_THAT(event.hashes, testing::ElementsAre(12));
  }
  EXPECT_EQ(only_kv_event(R"(["AllBlocksCleared"])").kind, KvEvent::Kind::cleared);
  EXPECT_EQ(only_kv_event(R"({"type":"AllBlocksCleared"})").kind, KvEvent::Kind::cleared);
}

TEST(KvBatch, SignedUnsignedAndByteHashesAgree) {
  constexpr Hash hash = 0xffffffffffff0102;
  std::vector<std::uint8_t> digest(24, 7);
  digest.insert(digest.end(), {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 2});
  auto payload = nlohmann::json::parse(R"([0,[["BlockRemoved",[]]]])");
  payload[1][0][1] = {hash, static_cast<std::int64_t>(hash), nlohmann::json::binary(digest), -1, -100, INT64_MIN};
  EXPECT_THAT(read_kv_batch(as_msgpack(payload)).events.at(0).hashes,
              testing::ElementsAre(hash, hash, hash, Hash{0} - 1, Hash{0} - 100, Hash{1} << 63U));
}

TEST(KvBatch, KnowsTheTiers) {
  for (const std::string medium : {"CPU", "cpu", "CPU_PINNED"}) {
    EXPECT_EQ(stored_with(R"("medium":")" + medium + '"').tier, Tier::cpu);
  }
  for (const std::string medium : {"STORAGE", "SSD", "DISK", "REMOTE", "EXTERNAL", "TAPE"}) {
    EXPECT_EQ(stored_with(R"("medium":")" + medium + '"').tier, Tier::storage);
  }
  EXPECT_EQ(stored_with(R"("medium":"CPU","locality":"REMOTE")").tier, Tier::storage);
}

TEST(KvBatch, KeepsAdaptersSaltsAndMediaApart) {
  const KvEvent adapted = stored_with(R"("lora_id":4,"lora_name":"sql","extra_keys":[["sql","pepper"],["sql"]])");
  const auto salted = stored_with(R"("extra_keys":[["pepper"],null])").extra_keys;
  EXPECT_EQ(adapted.adapter, "sql");
  EXPECT_THAT(salted, testing::ElementsAre(testing::Ne(0U), 0U));
  EXPECT_EQ(adapted.extra_keys, salted);
  EXPECT_EQ(stored_with(R"("cache_salt":"pepper")").extra_keys, salted);
  EXPECT_EQ(only_kv_event(R"(["BlockStored",[1,2],null,[5,6],1,null,"GPU",{"cache_salt":"pepper"},"s"])").extra_keys,
            salted);
  EXPECT_NE(stored_with(R"("cache_salt":"other")").extra_keys, salted);
  EXPECT_NE(stored_with(R"("extra_keys":[[["cat",0]]])").extra_keys,
            stored_with(R"("extra_keys":[[["dog",0]]])").extra_keys);
  EXPECT_EQ(stored_with(R"("lora_id":4)").adapter, "#4");
}

TEST(KvBatch, TellsFullAttentionFromOtherGroups) {
  EXPECT_TRUE(stored_with(R"("kv_cache_spec_kind":"mla_attention")").full_attention);
  EXPECT_FALSE(stored_with(R"("kv_cache_spec_kind":"mamba")").full_attention);
  EXPECT_FALSE(stored_with(R"("kv_cache_spec_sliding_window":128)").full_attention);
}

TEST(KvBatch, DropsTokensThatFitNoBlocks) {
  EXPECT_THAT(only_kv_event(R"(["BlockStored",[1],null,[1,2,3,4],2])").tokens, testing::IsEmpty());
  EXPECT_THAT(only_kv_event(R"(["BlockStored",[1],null,[],0,null,"CPU"])").hashes, testing::ElementsAre(1));
}

TEST(KvBatch, CountsAndSkipsWhatItCannotRead) {
  const KvBatch batch =
      read_kv_batch(kv_payload(R"(7, [], {}, ["BlockRemoved"], ["BlockRemoved",["x"]], ["BlockMoved",1],
      ["BlockStored",[1],null,[-1],1], ["BlockStored",[1],"x",[1],1], {"type":"Novel"}, ["BlockRemoved",[5]])"));
  EXPECT_EQ(batch.malformed, 7U);
  EXPECT_EQ(batch.of_unknown_type, 2U);
  ASSERT_EQ(batch.events.size(), 1U);
  EXPECT_THAT(batch.events[0].hashes, testing::ElementsAre(5));
}

TEST(KvBatch, RefusesAPayloadThatIsCutShortOrClaimsTooMuch) {
  const std::string whole = kv_payload(R"(["BlockStored",[11,12],null,[1,2,300,70000],2,null,"GPU"])");
  for (std::size_t size = 0; size < whole.size(); ++size) EXPECT_EQ(read_kv_batch(whole.substr(0, size)).malformed, 1U);
  EXPECT_EQ(read_kv_batch(whole + "x").malformed, 1U);
  EXPECT_EQ(read_kv_batch("\x92\x01\xdd\xff\xff\xff\xff").malformed, 1U);
  EXPECT_EQ(read_kv_batch("\x92\x01" + std::string(1'000'000, '\x91') + "\xc0").malformed, 1U);
}

TEST(Packed, StepsOverEveryKindOfValue) {
  using nlohmann::json;
  const auto bytes = [](std::size_t size) { return std::vector<std::uint8_t>(size, 0xc1); };
  json values{true, nullptr, 0.5, 0.1, -200, -70000, 200, 1ULL << 40U, json::object(), json::array()};
  for (const std::size_t size : {1, 2, 4, 8, 16, 17, 40, 300, 70000}) {
    json map;
    for (std::size_t key = 0; key < size; ++key) map[std::to_string(key)] = 1;
    values.push_back(
        {std::string(size, 'x'), json::binary(bytes(size)), json::binary(bytes(size), 3), bytes(size), map});
  }
  for (const json& value : values) {
    const std::string packed = as_msgpack(value) + "rest";
    std::string_view rest = packed;
    EXPECT_TRUE(Packed::take(rest));
    EXPECT_EQ(rest, "rest");
  }
}

}  // namespace
}  // namespace warmroute::wire
