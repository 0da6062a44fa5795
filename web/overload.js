// Pools that are past their knee.

import { h } from "./dom.js";
import { duration, whole } from "./format.js";

const causes = {
  cache: "More conversations are running than the caches hold, so they take turns.",
  compute: "Requests come faster than the replicas can compute them.",
};

/** @param {Pool[]} pools */
export function overloads(pools) {
  return pools.map(({ name, queued, wanted_replicas: wanted, overload }) => overload.short_of && h("div.notice.warn",
    h("h2", `${name} is past its knee: short of ${overload.short_of}`),
    h("p", causes[overload.short_of],
      queued > 0 ? ` ${whole(queued)} waiting, the longest for ${duration(overload.longest_wait_seconds)}.` : null,
      overload.slo_refusals > 0 ? ` ${whole(overload.slo_refusals)} refused for the SLO so far.` : null,
      ` ${whole(wanted)} replicas would end it.`)));
}
