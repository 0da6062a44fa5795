#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "config/conflicts.hpp"
#include "config/load.hpp"

namespace warmroute::config {
namespace {

TEST(Discovery, APodKnowsItsApiServer) {
  Sources sources;
  sources.flags = {{"--kubernetes-service", {"vllm"}}};
  EXPECT_FALSE(check_api_server(*load(sources)));

  sources.environment = {{"KUBERNETES_SERVICE_HOST", "fd00::1"}, {"KUBERNETES_SERVICE_PORT", "443"}};
  const auto settings = load(sources);
  EXPECT_EQ(to_string(settings->kubernetes.server), "https://[fd00::1]:443");
  EXPECT_EQ(settings->pools.at(0).kubernetes, KubernetesService{.name = "vllm"});
  EXPECT_TRUE(check_api_server(*settings));
}

TEST(Discovery, FlagsJoinInTheDefaultPool) {
  Sources sources;
  sources.flags = {{"--dns", {"http://engines:8000"}}, {"--backend", {"http://gpu1"}}};
  const auto settings = load(sources);
  ASSERT_THAT(settings->pools, testing::SizeIs(1));
  EXPECT_EQ(to_string(settings->pools[0].dns), "http://engines:8000");
  EXPECT_THAT(settings->pools[0].backends, testing::SizeIs(1));
}

}  // namespace
}  // namespace warmroute::config
