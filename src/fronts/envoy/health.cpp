#include "fronts/envoy/health.hpp"

#include "fronts/envoy/envoy.pb.h"

namespace warmroute::envoy {
namespace {

constexpr Duration health_patience = 10s;

pb::HealthAnswer::Status health_of(std::string_view service, bool ready) {
  if (service == "liveness") return pb::HealthAnswer::SERVING;
  if (service.empty() || service == "readiness" || service == "envoy.service.ext_proc.v3.ExternalProcessor") {
    return ready ? pb::HealthAnswer::SERVING : pb::HealthAnswer::NOT_SERVING;
  }
  return pb::HealthAnswer::SERVICE_UNKNOWN;
}

}  // namespace

Task<> answer_health(Channel& channel, const std::function<bool()>& is_ready) {
  const Time deadline = Clock::now() + health_patience;
  const auto message = co_await channel.read(deadline);
  pb::HealthQuestion question;
  if (!message || !question.ParseFromString(*message)) {
    channel.set_status({RpcStatus::Code::invalid_argument, "expected a HealthCheckRequest"});
    co_return;
  }
  pb::HealthAnswer answer;
  answer.set_status(health_of(question.service(), is_ready()));
  const auto sent = co_await channel.write(answer.SerializeAsString(), deadline);
  if (sent) channel.set_status({});
}

}  // namespace warmroute::envoy
