#include "lab/sim/record.hpp"

#include <gtest/gtest.h>

namespace warmroute::sim {
namespace {

TEST(Summary, AMissingCountIsNotAMiss) {
  std::vector<Record> records{{.prompt_tokens = 900, .succeeded = true}};
  EXPECT_FALSE(summarize(records).hit_rate);
  records.push_back({.prompt_tokens = 100, .cached_tokens = 80, .succeeded = true});
  EXPECT_EQ(summarize(records).hit_rate, 0.8);
}

TEST(Summary, PercentilesLeaveOutFailures) {
  std::vector<Record> records{{.first_token = 1h}};
  for (int rank = 100; rank > 0; --rank) records.push_back({.succeeded = true, .first_token = rank * 1ms});
  const Summary summary = summarize(records);
  EXPECT_EQ(summary.failures, 1);
  EXPECT_EQ(summary.ttft_mean, 50500us);
  EXPECT_EQ(summary.ttft_p50, 50ms);
  EXPECT_EQ(summary.ttft_p99, 99ms);
}

TEST(Summary, MovesAreCountedWithinEachSession) {
  std::vector<Record> records;
  for (const auto& [session, replica] : {std::pair{0U, 0U}, {1, 2}, {0, 0}, {1, 0}}) {
    records.push_back({.session = session, .replica = replica, .succeeded = true});
  }
  const Summary summary = summarize(records);
  EXPECT_EQ(summary.requests_by_replica, (std::vector<std::size_t>{3, 0, 1}));
  EXPECT_EQ(summary.busiest_share, 0.75);
  EXPECT_EQ(summary.moved_share, 0.5);
}

}  // namespace
}  // namespace warmroute::sim
