// What each tenant has of the chosen pools, and what those can give.

import { h, table } from "./dom.js";
import { compact, percent, ratio, sum, unknown, whole } from "./format.js";

/** @param {Pool} pool */
function capacity({ name, model_units: units, wanted_replicas: wanted }) {
  const size = units.capacity === null ? "capacity not measured yet" : `capacity ${compact(units.capacity)} units`;
  return h("p.muted", h("b", name), `: ${size}, ${compact(units.sold)} sold, ${compact(units.used)} in use. Replicas wanted: ${wanted}`);
}

/** @param {Tenant[]} all @param {Pool[]} pools */
export function tenants(all, pools) {
  const uses = (/** @type {Tenant} */ tenant) => tenant.pools.filter((use) => pools.some(({ name }) => name === use.pool));
  const total = (/** @type {Tenant} */ tenant, /** @type {(use: TenantUse) => Maybe} */ value) => sum(uses(tenant), value);
  const hitRate = (/** @type {Tenant} */ tenant) =>
    ratio(total(tenant, (use) => use.cached_tokens), total(tenant, (use) => (use.hit_rate === null ? 0 : use.prompt_tokens)));
  const saved = (/** @type {Tenant} */ tenant, /** @type {(use: TenantUse) => Maybe} */ value) =>
    uses(tenant).some((use) => value(use) === null) ? unknown : compact(total(tenant, value));
  return [
    table(all, [
      ["Tenant", (each) => each.name],
      ["Class", (each) => each.class],
      ["Units", (each) => compact(each.model_units), ".number"],
      ["Cap", (each) => compact(each.max_model_units), ".number"],
      ["In use", (each) => compact(total(each, (use) => use.used_model_units)), ".number"],
      ["Requests", (each) => whole(total(each, (use) => use.requests)), ".number"],
      ["Queued", (each) => whole(total(each, (use) => use.queued)), ".number"],
      ["Refused", (each) => whole(total(each, (use) => use.refused_requests)), ".number"],
      ["Over cap", (each) => whole(each.capped_requests), ".number"],
      ["Hit rate", (each) => percent(hitRate(each)), ".number"],
      ["GPU seconds saved", (each) => saved(each, (use) => use.gpu_seconds_saved), ".number"],
      ["Money saved", (each) => saved(each, (use) => use.money_saved), ".number"],
    ]),
    ...pools.map(capacity),
  ];
}
