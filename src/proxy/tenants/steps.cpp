#include "proxy/tenants/steps.hpp"

#include "proxy/body_edits.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/fields.hpp"
#include "proxy/tenants/screen.hpp"

namespace warmroute::proxy {

bool screen_for_tenant(Request& request) {
  if (request.tenant == nullptr) return true;
  Call& call = *request.call;
  call.read_route(request.worker.reader(), request.bytes());
  const auto salting =
      screen(call.request(), call.route(), request.bytes(), *request.tenant, request.settings().allow_paths);
  if (!salting) return request.fail(salting.error());
  if (const auto& splice = *salting) splice_into(request.body.bytes, *splice);
  return true;
}

bool within_cap(Request& request) {
  const config::Tenant* tenant = request.tenant;
  if (tenant == nullptr || tenant->max_model_units <= 0) return true;
  request.record.phase = telemetry::Phase::admit;
  const Duration wait = request.worker.runtime().tenant_caps().check(tenant->id(), Clock::now());
  return wait <= Duration::zero() || request.fail(over_cap(*tenant, wait));
}

std::optional<prompt::Splice> withholding_salt(const Request& request, const runtime::Pool& pool) {
  if (request.tenant == nullptr) return std::nullopt;
  const config::Pool* settings = request.call->settings_of(pool);
  if (settings == nullptr || settings->send_cache_salt) return std::nullopt;
  return prompt::splice_to_remove(request.bytes(), salt_key);
}

std::unique_ptr<SaltMask> salt_mask_for(const Request& request) {
  return request.tenant == nullptr ? nullptr : std::make_unique<SaltMask>(request.bytes());
}

}  // namespace warmroute::proxy
