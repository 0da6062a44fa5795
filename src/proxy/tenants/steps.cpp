#include "proxy/tenants/steps.hpp"

#include <algorithm>

#include "proxy/body_edits.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/fields.hpp"
#include "proxy/tenants/screen.hpp"
#include "proxy/tenants/separation.hpp"

namespace warmroute::proxy {
namespace {

constexpr std::string_view reuse_key = "cache_prompt";

Separation separation_of(const Request& request, const runtime::Pool& pool) {
  return separation_in(pool, work_of(*request.call, request.prompt.model), *request.snapshot, request.prompt.pinned_to);
}

}  // namespace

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

bool keep_apart(Request& request, const runtime::Pool& pool) {
  if (request.tenant == nullptr) return true;
  Separation separation = separation_of(request, pool);
  if (!separation.possible) return false;
  if (!separation.finds_cache) request.drop_blocks();  // or the index would promise hits
  if (separation.replicas.empty()) return true;
  std::vector<Hash>& subset = request.prompt.subset;
  if (!subset.empty()) {
    std::erase_if(separation.replicas, [&subset](Hash key) { return !std::ranges::binary_search(subset, key); });
  }
  subset = std::move(separation.replicas);
  return !subset.empty();
}

std::optional<prompt::Splice> isolating_edit(const Request& request, const runtime::Pool& pool) {
  if (request.tenant == nullptr) return std::nullopt;
  const config::Pool* settings = request.call->settings_of(pool);
  const bool withholds = settings != nullptr && !settings->send_cache_salt;
  auto removal = withholds ? prompt::splice_to_remove(request.bytes(), salt_key) : std::nullopt;
  if (!separation_of(request, pool).forbids_reuse) return removal;
  if (!removal) return prompt::splice_to_set(request.bytes(), reuse_key, "false");
  net::Buffer body;
  body.append(request.bytes());
  splice_into(body, *removal);
  set_member(body, reuse_key, "false");
  return prompt::replacing(request.bytes(), request.bytes(), std::string(body.view()));
}

bool is_still_apart(const Request& request) {
  if (request.tenant == nullptr) return true;
  const auto& latest = request.worker.snapshot();
  const runtime::Pool& pool = request.lease->pool();
  if (latest == request.snapshot) return true;
  const Hash key = request.lease->backend()->key();
  const auto was_judged = [key](const runtime::ListedReplica& each) { return each.key == key && !each.names.empty(); };
  if (std::ranges::any_of(request.snapshot->directory.replicas_of(pool), was_judged)) return true;
  const Separation needed = separation_in(pool, work_of(*request.call, request.prompt.model), *latest, key);
  return needed.possible && (!needed.forbids_reuse || separation_of(request, pool).forbids_reuse);
}

std::unique_ptr<SaltMask> salt_mask_for(const Request& request) {
  return request.tenant == nullptr ? nullptr : std::make_unique<SaltMask>(request.bytes());
}

}  // namespace warmroute::proxy
