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
  for (const std::string wait : {"30", "3h", "0s", "1.5s", "5124095576031h"}) {
    EXPECT_EQ(read("limits: {wait: " + wait + "}").error().message,
              "f:1: wait must be a whole number of ms, s, m or h from 1ms to 2h");
  }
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
