// Pools whose replicas have roles.

import { h, table } from "./dom.js";
import { duration, percent, unknown, whole } from "./format.js";

/** @param {Split} split */
function wanted({ prefill, decode, wanted_prefill_share: share }) {
  const all = prefill.replicas + decode.replicas;
  if (share === null || all < 2) return unknown;
  const prefills = Math.min(all - 1, Math.round(share * all));
  return `${prefills} : ${all - prefills}`;
}

/** @param {Pool[]} pools */
export function splits(pools) {
  const rows = pools.flatMap(({ name, split }) => (split ? [{ name, ...split }] : []));
  if (rows.length === 0) return [];
  return [
    table(rows, [
      ["Pool", (row) => h("b", row.name)],
      ["Prefill : decode", (row) => `${row.prefill.replicas} : ${row.decode.replicas}`, ".number"],
      ["Wanted, est.", wanted, ".number.estimated"],
      ["Prefilling", (row) => whole(row.prefill.in_flight), ".number"],
      ["Prefill queue, est.", (row) => duration(row.prefill.queued_prefill_seconds), ".number.estimated"],
      ["Decoding", (row) => whole(row.decode.in_flight), ".number"],
      ["Decode memory, est.", (row) => percent(row.decode.memory_share, 0), ".number.estimated"],
      ["Requests split", (row) => whole(row.split_requests), ".number"],
    ]),
  ];
}
