#include "base/json.hpp"

#include <gtest/gtest.h>

namespace warmroute {
namespace {

TEST(Json, KeepsTheOrderOfKeysAndTheLastDuplicateCounts) {
  constexpr std::string_view text = R"({"z":[1,-2,0.5,{"y":{},"x":[]},null],"a":{"b":true},"z":"é"})";
  const Json json = parse_json(text);
  EXPECT_EQ(json.dump(), text);
  EXPECT_EQ(json_as<std::string_view>(json_at(json, "z")), "é");
  EXPECT_EQ(json_as<bool>(json_at(json, "a", "b")), true);
  EXPECT_TRUE(json_at(json, "z", "b").is_null());
}

TEST(Json, ANumberMustFitItsType) {
  EXPECT_EQ(json_as<std::uint16_t>(parse_json("65535")), 65535);
  for (const char* text : {"65536", "-1", "1.5", "\"1\""})
    EXPECT_FALSE(json_as<std::uint16_t>(parse_json(text))) << text;
}

TEST(Json, WhatIsMalformedOrPastTheBoundsIsNull) {
  const auto nested = [](std::size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(parse_json(nested(json_depth_max)).is_array());
  EXPECT_TRUE(parse_json(nested(json_depth_max + 1)).is_null());
  for (const char* text : {"", "{", "{} {}", "[1e999]", "\"\xFF\""}) EXPECT_TRUE(parse_json(text).is_null()) << text;
  EXPECT_TRUE(parse_json(std::string_view("{}\0x", 4)).is_null());
}

}  // namespace
}  // namespace warmroute
