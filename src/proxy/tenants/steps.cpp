// What an Exchange does only for a tenant.

#include "proxy/exchange.hpp"
#include "proxy/tenants/fields.hpp"
#include "proxy/tenants/screen.hpp"

namespace warmroute::proxy {

// The salt goes in for good, before the fingerprint, so that the index, warming and KV events see what the engine does.
bool Exchange::screen_for_tenant() {
  call_->read_route(worker_.reader(), body_.bytes.view());
  const auto salting =
      screen(call_->request(), call_->route(), body_.bytes.view(), *tenant_, snapshot_->settings->allow_paths);
  if (!salting) return fail(salting.error(), telemetry::End::gateway);
  if (const auto& splice = *salting) BodyEdits().apply(*splice, body_.bytes);
  return true;
}

void Exchange::withhold_salt_from(const runtime::Pool& pool) {
  const config::Pool* settings = call_->settings_of(pool);
  if (settings == nullptr || settings->send_cache_salt) return;
  if (const auto splice = prompt::splice_to_remove(body_.bytes.view(), salt_key)) edits_.apply(*splice, body_.bytes);
}

}  // namespace warmroute::proxy
