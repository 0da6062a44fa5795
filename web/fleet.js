// Replicas, the prefixes that they serve, and their warnings.

import { bar, filled, h, table, titled } from "./dom.js";
import { compact, duration, percent, ratio, sum, unknown, whole } from "./format.js";

const replicasMax = 100;
const prefixesMax = 20;
const mapColumnsMax = 24;
const warningsMax = 6;

/** @param {Replica} replica */
const isServing = (replica) => replica.state === "up" && replica.membership === "active";

/** @param {Replica} replica */
function state(replica) {
  if (isServing(replica)) return h("span.state.good", replica.role === "both" ? "up" : `up, ${replica.role}`);
  if (replica.state === "ejected") return titled(replica.last_ejection?.cause ?? "", h("span.state.bad", "ejected"));
  return replica.state === "up" ? h("span.state.warn", replica.membership) : h("span.state.bad", replica.state);
}

/** @param {Replica} replica */
function capacity({ cache_capacity: size }) {
  if (size === null) return unknown;
  return size.source === "reported" ? compact(size.tokens) : titled("Learned from misses", h("span.estimated", `≈ ${compact(size.tokens)}`));
}

/** @param {Pool[]} pools @param {string} filter */
export function replicas(pools, filter) {
  const all = pools.flatMap((pool) => pool.replicas.map((replica) => ({ ...replica, pool: pool.name })));
  const matching = all
    .filter((each) => [each.name, each.url, each.pool, each.state, each.membership, ...each.models].join(" ").toLowerCase().includes(filter.toLowerCase()))
    .sort((a, b) => Number(isServing(a)) - Number(isServing(b)));
  if (matching.length === 0) return [h("p.empty", "No replica matches")];
  const policies = [...new Set(pools.map((pool) => pool.policy))].join(", ");
  return [
    table(matching.slice(0, replicasMax), [
      ["Replica", (each) => titled(`${each.url} in pool ${each.pool}`, h("b", each.name))],
      ["State", state],
      ["Hit rate", ({ measured }) => h("div.gauge", h("span.number", percent(measured.hit_rate)), bar(measured.hit_rate))],
      ["Models", (each) => titled(each.models.join("\n"), h("span", each.models.join(", ") || unknown))],
      ["In flight", (each) => whole(each.in_flight), ".number"],
      ["Requests", (each) => whole(each.requests), ".number"],
      ["Failures", (each) => h(each.failures > 0 ? "span.bad" : "span", whole(each.failures)), ".number"],
      ["Mean first token", ({ measured: { time_to_first_token: times } }) => duration(ratio(times.sum_seconds, times.count)), ".number"],
      ["Cache, tokens", capacity, ".number"],
    ]),
    ...matching.filter((each) => each.state === "ejected").slice(0, warningsMax).map((each) => h("p.bad.more", `${each.name} is ejected: ${each.last_ejection?.cause}.`)),
    h("p.muted.more",
      `${all.filter(isServing).length} of ${all.length} serving · ${sum(pools, (pool) => pool.queued)} queued · policy ${policies}`,
      matching.length > replicasMax ? ` · showing ${replicasMax} of ${matching.length}; filter to see the others` : null),
  ];
}

/** @param {Pool[]} pools */
export function prefixes(pools) {
  const rows = pools
    .flatMap((pool) => pool.top_prefixes)
    .sort((a, b) => b.requests_per_second - a.requests_per_second)
    .slice(0, prefixesMax)
    .map((prefix) => ({ ...prefix, counts: new Map(Object.entries(prefix.replicas)) }));
  if (rows.length === 0) return [h("p.empty", "No requests share a prefix yet")];
  const used = [...new Set(rows.flatMap((row) => [...row.counts.keys()]))];
  const requestsTo = (/** @type {string} */ name) => sum(rows, (row) => row.counts.get(name) ?? 0);
  const shown = used
    .sort((a, b) => requestsTo(b) - requestsTo(a))
    .slice(0, mapColumnsMax)
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));

  /** @param {string} name @returns {import("./dom.js").Column<typeof rows[0]>} */
  const column = (name) => [
    h("span.column", name),
    ({ counts, requests }) => {
      const share = ratio(counts.get(name) ?? 0, requests);
      return share ? filled(share, h("div", percent(share, 0))) : null;
    },
    ".heat",
  ];
  return [
    table(rows, [
      ["Prefix", (row) => h("code", row.id)],
      ["Tokens, est.", (row) => compact(row.estimated_tokens), ".number.estimated"],
      ["Requests/s", (row) => compact(row.requests_per_second), ".number"],
      ["Hit rate", (row) => percent(row.hit_rate), ".number"],
      ...shown.map(column),
    ]),
    used.length > shown.length ? h("p.muted.more", `The busiest ${shown.length} of ${used.length} replicas`) : null,
  ];
}

/**
 * One notice for each kind, since a whole fleet often lacks the same flag.
 * @param {Warning[]} all
 */
export function warnings(all) {
  const codes = [...new Set(all.map((warning) => warning.code))];
  const notices = codes.slice(0, warningsMax).map((code) => {
    const same = all.filter((warning) => warning.code === code);
    const places = same.map((warning) => warning.replica ?? warning.pool ?? "gateway");
    const where = places.slice(0, 3).join(", ") + (places.length > 3 ? ` and ${places.length - 3} more` : "");
    const messages = new Set(same.map((warning) => warning.message));
    return h("div.notice.warn", h("h2", `${where}: ${code.replaceAll("_", " ")}`),
      h("p", messages.size > 1 ? `${places[0]}: ` : null, same[0].message));
  });
  return [...notices, codes.length > warningsMax ? h("p.muted", "/api/status lists more warnings.") : null];
}
