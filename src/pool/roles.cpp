#include "pool/roles.hpp"

#include <fmt/core.h>

namespace warmroute::pool {
namespace {

constexpr Duration rest_without_connector = 1min;

Handover handover_of(engines::HandoverStyle style, Role role, const EngineReport& report) {
  if (style == engines::HandoverStyle::none) return Handover::impossible;
  if (style == engines::HandoverStyle::rooms) return role == Role::both ? Handover::impossible : Handover::required;
  return role != Role::both || report.has_kv_connector ? Handover::optional : Handover::impossible;
}

std::string role_trouble(const Backend& backend, const engines::Kind& kind, Role role) {
  if (backend.role == Role::both) return "";
  if (role != backend.role) {
    return fmt::format(
        "it has role: {}, but the engine was started for {}, which counts; change the role or the engine's "
        "--disaggregation-mode",
        to_string(backend.role), to_string(role));
  }
  if (kind.handover != engines::HandoverStyle::none) return "";
  return fmt::format("{} cannot hand a prefill over, so its role has no effect; remove it", kind.title);
}

}  // namespace

void Roles::observe(const Backend& backend, const EngineReport& report) {
  const engines::Kind& kind = *backend.build().kind;
  const Role given = report.role.value_or(backend.role);
  const Role role = kind.handover == engines::HandoverStyle::none ? Role::both : given;
  Handover handover = handover_of(kind.handover, role, report);
  if (role != Role::both) {
    const std::scoped_lock lock(mutex_);
    Record& record = records_[backend.id];
    if (std::exchange(record.started_at, report.started_at) != report.started_at) {
      backend.connector.set(nullptr);
      record.rests_until = {};
    }
    if (Clock::now() < record.rests_until) handover = Handover::impossible;
  }
  scheduler_.change(backend, [&](Routing& routing, Time) {
    routing.router.set_role(backend.id, role, handover);
    any_ = role != Role::both || routing.router.fleet().has_roles();
  });
  warnings_.set(backend, "role_ignored", role_trouble(backend, kind, given));
  if (backend.connector.get()) warnings_.set(backend, "no_kv_connector", "");
}

void Roles::note_no_connector(const Backend& backend) {
  {
    const std::scoped_lock lock(mutex_);
    records_[backend.id].rests_until = Clock::now() + rest_without_connector;
  }
  scheduler_.change(backend, [&](Routing& routing, Time) {
    routing.router.set_role(backend.id, Role::prefill, Handover::impossible);
  });
  warnings_.set(
      backend, "no_kv_connector",
      "its reply to a prefill had no kv_transfer_params, and no Mooncake bootstrap server answers, so the other "
      "replicas compute their own prompts; start vLLM with --kv-transfer-config, or set bootstrap_port");
}

}  // namespace warmroute::pool
