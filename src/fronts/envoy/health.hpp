#pragma once

#include <functional>
#include <string_view>

#include "fronts/envoy/channel.hpp"

namespace warmroute::envoy {

inline constexpr std::string_view health_method = "/grpc.health.v1.Health/Check";

Task<> answer_health(Channel& channel, const std::function<bool()>& is_ready);

}  // namespace warmroute::envoy
