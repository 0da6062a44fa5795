#include <gmock/gmock.h>

#include "config/overrides.hpp"
#include "config/types.hpp"
#include "config/yaml.hpp"

namespace warmroute::config {
namespace {

struct Limits {
  Duration wait = 90s;
  std::uint64_t body_bytes = 64U << 20U;
};

struct Outer {
  Limits limits;
};

Type<Outer> outer() {
  using O = Option<Limits>;
  const auto limits = block<Limits>("limits", {O("wait", &Limits::wait, duration(1ms, 2h), "").with_flag("queue_wait"),
                                               O("body", &Limits::body_bytes, byte_size(1024, 1U << 30U), "")});
  return block<Outer>("the whole", {Option<Outer>("limits", &Outer::limits, limits, "")});
}

Result<Limits> read(const std::string& text, const Sources& sources = {}) {
  const auto type = outer();
  Mistakes mistakes("f");
  auto root = parse_yaml(text, mistakes).value_or(Node{});
  apply_overrides(sources, type.shape, root);
  Outer value;
  type.read(root, value, {.root = &type.shape, .environment = &sources.environment, .mistakes = &mistakes});
  if (!mistakes.empty()) return mistakes.to_error();
  return value.limits;
}

TEST(Schema, ReadsDurationsAndSizesInANestedBlock) {
  const auto limits = *read("limits: {wait: 5m, body: 3KiB}");
  EXPECT_EQ(limits.wait, 300s);
  EXPECT_EQ(limits.body_bytes, 3072);
}

TEST(Schema, AnAmountNeedsItsUnitAndMustBeInRange) {
  for (const std::string wait : {"3h", "0s", "-1s", "30m1h", "1.2.3s", "5124095576031h"}) {
    EXPECT_EQ(read("limits: {wait: " + wait + "}").error().message,
              "f:1: wait must be a time such as 30s or 1h30m, from 1ms to 2h");
  }
  for (const std::string wait : {"30", "1h30"}) {
    EXPECT_THAT(read("limits: {wait: " + wait + "}").error().message, testing::HasSubstr("needs its unit"));
  }
}

TEST(Schema, TimesAreReadAsPeopleWriteThem) {
  const std::map<std::string, Duration> times{{"1h30m", 90min},       {"1h 30m", 90min}, {"1.5s", 1500ms},
                                              {"0.07s", 70ms},        {"2 min", 2min},   {"90 seconds", 90s},
                                              {"1m30s250ms", 90250ms}};
  for (const auto& [text, time] : times) EXPECT_EQ(read("limits: {wait: " + text + "}")->wait, time) << text;
}

TEST(Schema, SizesAreReadAsPeopleWriteThem) {
  const std::map<std::string, std::uint64_t> sizes{{"16KB", 16'000},   {"16kb", 16'000},       {"16Ki", 16'384},
                                                   {"1Gi", 1U << 30U}, {"1.5 MiB", 3U << 19U}, {"64MB", 64'000'000},
                                                   {"2048B", 2048}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(read("limits: {body: " + text + "}")->body_bytes, bytes) << text;
  EXPECT_THAT(read("limits: {body: 64m}").error().message, testing::HasSubstr("write MiB or MB"));
}

TEST(Schema, AVariableReachesABlockThatTheFileLeavesOut) {
  EXPECT_EQ(read("{}", {.environment = {{"WARMROUTE_QUEUE_WAIT", "250ms"}}})->wait, 250ms);
}

TEST(Schema, DefaultsComeFromTheStruct) {
  const auto options = outer().shape.children.at(0).children;
  EXPECT_EQ(options.at(0).default_text, "90s");
  EXPECT_EQ(options.at(1).default_text, "64MiB");
}

}  // namespace
}  // namespace warmroute::config
