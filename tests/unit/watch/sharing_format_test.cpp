#include <gtest/gtest.h>

#include "watch/sharing/batch_format.hpp"
#include "watch/sharing/retention.hpp"
#include "watch/sharing/seal.hpp"

namespace warmroute::watch {
namespace {

using core::PeerUpdate;

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2))
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(0, 2)), nullptr, 16));
  return bytes;
}

// Gateways of different releases share one Redis, so these bytes must keep their meaning.
constexpr std::string_view version_1_news =
    "0100000000000000"
    "0200000000000000"
    "03"
    "07"
    "e807"
    "00"
    "0400000000000000"
    "0500000000000000"
    "0600000000000000"
    "ac02"
    "c002"
    "64"
    "6e"
    "01"
    "00"
    "02"
    "0a00000000000000"
    "64"
    "0b00000000000000"
    "c801"
    "07"
    "d00f"
    "01"
    "07"
    "b817"
    "02"
    "00"
    "01"
    "4c"
    "00"
    "0a"
    "08";

TEST(BatchFormat, Version1IsReadAndWrittenAsItWas) {
  const Time epoch{1h};
  const auto batch = decode_update(from_hex(version_1_news), epoch);
  ASSERT_TRUE(batch);
  const auto& events = batch->update.events;
  ASSERT_EQ(events.size(), 3);
  const auto& placed = std::get<PeerUpdate::Placed>(events[0].what);
  EXPECT_EQ(placed.prompt.blocks, (std::vector<Block>{{10, 100}, {11, 300}}));
  EXPECT_EQ(placed.prompt.tenant, 6);
  EXPECT_EQ(events[1].at, epoch + 2ms);
  EXPECT_EQ(std::get<PeerUpdate::Ended>(events[2].what).usage,
            (Usage{.prompt_tokens = 75, .output_tokens = 9, .output_events = 8}));
  EXPECT_EQ(encode_update(*batch, epoch), from_hex(version_1_news));
}

TEST(BatchFormat, ACutEventOrABlockBeyondItsPromptIsRefused) {
  std::string bytes = from_hex(version_1_news);
  EXPECT_FALSE(decode_update(bytes.substr(0, bytes.size() - 1), {}));
  bytes[bytes.find("\xc8\x01")] = '\xc9';
  EXPECT_FALSE(decode_update(bytes, {}));
}

TEST(BatchFormat, OwnersComeBack) {
  const std::vector<runtime::OwnerNote> notes{{.id = 1, .owner = {.pool = 2, .replica = 3, .tenant = 4}}};
  const std::string bytes = from_hex("0100000000000000020000000000000003000000000000000400000000000000");
  EXPECT_EQ(encode_owners(notes), bytes);
  EXPECT_EQ(decode_owners(bytes).value().at(0).owner, notes[0].owner);
  EXPECT_FALSE(decode_owners(bytes + "x"));
}

TEST(Seal, OnlyItsSecretOpensABatchAndOnlyUnchanged) {
  std::string sealed = Seal("one").close("some hashes").value();
  EXPECT_EQ(sealed.find("hashes"), std::string::npos);
  EXPECT_EQ(Seal("one").open(sealed), "some hashes");
  EXPECT_FALSE(Seal("two").open(sealed));
  ++sealed[14];
  EXPECT_FALSE(Seal("one").open(sealed));
  EXPECT_FALSE(Seal("one").open("short"));
}

TEST(Retention, KeepsAboutItsBytes) {
  Retention retention;
  EXPECT_EQ(retention.oldest_kept(), "0");
  for (int id = 1; id <= 1000; ++id) retention.note(std::to_string(id), 10'000, 1'000'000);
  EXPECT_NEAR(std::stoi(retention.oldest_kept()), 905, 5);
}

}  // namespace
}  // namespace warmroute::watch
