#include "features/tenants/tenants.hpp"

#include <algorithm>

#include "apis/problems.hpp"
#include "features/tenants/fields.hpp"
#include "features/tenants/models.hpp"
#include "features/tenants/screen.hpp"
#include "features/tenants/separation.hpp"

namespace warmroute::features {
namespace {

constexpr std::string_view reuse_key = "cache_prompt";

Separation separation_of(const Request& request, const pool::Pool& pool) {
  return separation_in(pool, work_of(*request.call, request.prompt.model), *request.snapshot, request.prompt.pinned_to);
}

apis::PoolChoice allowed_pool(const Request& request, Fingerprint& prompt, apis::Pools except) {
  auto [choice, needs_no_model] = request.call->choose_pool(prompt, except);
  if (needs_no_model || !request.caller.is_limited_to_models()) return choice;
  const config::Tenant& tenant = *request.caller.tenant;
  const runtime::Directory& directory = request.snapshot->directory;
  // SGLang's own route has no model, so a name in the body does not keep the request from the base model.
  if (request.call->route().api == prompt::Api::generate)
    choice = within_limits(std::move(choice), "", tenant, directory);
  return within_limits(std::move(choice), prompt.model, tenant, directory);
}

}  // namespace

Task<bool> screen_for_tenant(Request& request) {
  if (request.caller.tenant == nullptr) co_return true;
  const auto read = [&request] {
    apis::Call& call = *request.call;
    call.read_route(prompt_reader(), request.body.bytes());
    return screen(call.request(), call.route(), request.body.bytes(), *request.caller.tenant,
                  request.settings().allow_paths);
  };
  auto salting = co_await request.body.read(read);
  if (!salting) co_return request.fail(salting.error());
  if (auto& splice = *salting) request.body.edits.push_back(std::move(*splice));
  co_return true;
}

bool screen_handshake(Request& request) {
  if (request.caller.tenant == nullptr) return true;
  auto refusal = refuse_headers(request.client.request().fields);
  return !refusal || request.fail(std::move(*refusal));
}

std::optional<wire::Problem> screen_message(const Request& request, std::string_view text) {
  return request.caller.tenant == nullptr ? std::nullopt : refuse_message(text, *request.caller.tenant);
}

void mark_as_tenants(Request& request) {
  if (request.caller.tenant != nullptr) assign(request.prompt, request.call->route().api, *request.caller.tenant);
}

apis::PoolChoice choose_pool(const Request& request, Fingerprint& prompt, apis::Pools except) {
  if (request.caller.tenant == nullptr) return request.call->choose_pool(prompt, except).pool;
  const Work work = work_of(*request.call, prompt.model);
  std::vector<const pool::Pool*> passed(except.begin(), except.end());
  std::optional<wire::Problem> refusal;
  for (;;) {
    auto choice = allowed_pool(request, prompt, passed);
    if (!choice) return refusal.value_or(choice.error());
    if (separation_in(**choice, work, *request.snapshot, prompt.pinned_to).possible) return choice;
    if (!refusal) refusal = cannot_separate(**choice, work, *request.snapshot);
    if (std::ranges::count(passed, *choice) > 0) return *refusal;
    passed.push_back(*choice);
  }
}

bool within_cap(Request& request) {
  const config::Tenant* tenant = request.caller.tenant;
  if (tenant == nullptr || tenant->max_model_units <= 0) return true;
  request.report.record.phase = telemetry::Phase::admit;
  const Duration wait = request.worker.runtime().tenant_caps().check(tenant->id(), Clock::now());
  return wait <= Duration::zero() || request.fail(apis::over_cap(*tenant, wait));
}

bool keep_apart(Request& request, const pool::Pool& pool) {
  if (request.caller.tenant == nullptr) return true;
  Separation separation = separation_of(request, pool);
  if (!separation.possible) return false;
  if (!separation.finds_cache) request.prompt.blocks = std::vector<Block>();  // or the index would promise hits
  if (separation.replicas.empty()) return true;
  std::vector<Hash>& subset = request.prompt.subset;
  if (!subset.empty()) {
    std::erase_if(separation.replicas, [&subset](Hash key) { return !std::ranges::binary_search(subset, key); });
  }
  subset = std::move(separation.replicas);
  return !subset.empty();
}

void isolate(const Request& request, const pool::Pool& pool, prompt::EditedBody& body) {
  if (request.caller.tenant == nullptr) return;
  const config::Pool* settings = request.snapshot->settings_of(pool);
  if (settings != nullptr && !settings->send_cache_salt) body.edit(prompt::splice_to_remove(body.text(), salt_key));
  if (separation_of(request, pool).forbids_reuse) body.set_member(reuse_key, "false");
}

bool lacks_replicas_list(const Request& request) {
  if (request.caller.tenant == nullptr || !request.worker.runtime().has_unpublished_lists()) return false;
  const pool::Pool& pool = request.lease().pool();
  const pool::ReplicaListing now = pool.models.of(*request.attempt.backend());
  const auto published = request.worker.snapshot()->directory.replicas_of(pool);
  const auto listed = std::ranges::find(published, now.key, &runtime::ListedReplica::key);
  return listed != published.end() && listed->list != now.models;
}

bool is_still_apart(const Request& request) {
  if (request.caller.tenant == nullptr) return true;
  const auto& latest = request.worker.snapshot();
  const pool::Pool& pool = request.lease().pool();
  if (latest == request.snapshot) return true;
  const Hash key = request.lease().backend()->key();
  const std::string& model = request.prompt.model;
  const bool was_listed = request.snapshot->directory.lists(pool, model);
  const auto was_judged = [&](const runtime::ListedReplica& each) {
    return each.key == key && (was_listed ? each.lists(model) : !each.names.empty());
  };
  if (std::ranges::any_of(request.snapshot->directory.replicas_of(pool), was_judged)) return true;
  const Separation needed = separation_in(pool, work_of(*request.call, request.prompt.model), *latest, key);
  return needed.possible && (!needed.forbids_reuse || separation_of(request, pool).forbids_reuse);
}

Task<std::unique_ptr<SaltMask>> salt_mask_for(const Request& request) {
  if (request.caller.tenant == nullptr) co_return nullptr;
  const auto read = [&request] { return std::make_unique<SaltMask>(request.body.edited().text()); };
  co_return co_await request.body.read(read);
}

std::optional<std::vector<Hash>> isolating_replicas(const pool::Pool& pool, std::string_view model,
                                                    std::string_view path, const runtime::Snapshot& snapshot) {
  Separation separation = separation_in(pool, {.model = model, .path = path, .salted = true}, snapshot);
  return separation.possible ? std::optional(std::move(separation.replicas)) : std::nullopt;
}

}  // namespace warmroute::features
