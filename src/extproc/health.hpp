#pragma once

#include <functional>
#include <string_view>

#include "extproc/channel.hpp"

namespace warmroute::extproc {

inline constexpr std::string_view health_method = "/grpc.health.v1.Health/Check";

net::Task<> answer_health(Channel& channel, const std::function<bool()>& is_ready);

}  // namespace warmroute::extproc
