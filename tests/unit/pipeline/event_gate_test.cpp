#include "pipeline/event_gate.hpp"

#include <gtest/gtest.h>

#include "base/random.hpp"

namespace warmroute::pipeline {
namespace {

TEST(EventGate, PassesEachEventAsItCompletesHoweverTheStreamIsCut) {
  for (const std::string line_end : {"\n", "\r\n"}) {
    const std::string event = "event: e" + line_end + "data: {\"a\":1}" + line_end + line_end;
    std::string stream;
    for (int count = 0; count < 20; ++count) stream += event;
    for (std::uint64_t seed = 0; seed < 100; ++seed) {
      Random random(seed);
      EventGate gate;
      std::string passed;
      for (std::size_t fed = 0; fed < stream.size();) {
        const auto piece = std::string_view(stream).substr(fed, 1 + random.below(1 + seed));
        fed += piece.size();
        passed += gate.pass(piece);
        ASSERT_EQ(passed, stream.substr(0, fed - (fed % event.size()))) << seed;
      }
    }
  }
}

TEST(EventGate, ALargeEventIsHeldUntilItIsWhole) {
  EventGate gate;
  const std::string piece(100'000, 'x');
  for (int count = 0; count < 50; ++count) EXPECT_EQ(gate.pass(piece), "");
  EXPECT_EQ(gate.pass("\n\n").size(), (50 * piece.size()) + 2);
  EXPECT_EQ(gate.held(), "");
}

}  // namespace
}  // namespace warmroute::pipeline
