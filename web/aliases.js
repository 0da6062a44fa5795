// The versions of each alias, side by side.

import { h, table } from "./dom.js";
import { duration, percent, whole } from "./format.js";

/** @param {Alias[]} aliases */
export function versions(aliases) {
  const rows = aliases.flatMap(({ name: alias, versions: all }) => {
    const weights = all.reduce((sum, version) => sum + version.weight, 0);
    return all.map((version) => ({ alias, share: version.weight / weights, ...version }));
  });
  if (rows.length === 0) return [];
  return [
    table(rows, [
      ["Alias", (row) => h("b", row.alias)],
      ["Version", (row) => row.name],
      ["Weight", (row) => percent(row.share, 0), ".number"],
      ["Conversations", (row) => whole(row.conversations), ".number"],
      ["Requests", (row) => whole(row.requests), ".number"],
      ["Errors", (row) => percent(row.requests === 0 ? null : row.errors / row.requests), ".number"],
      ["First token, p50", (row) => duration(row.first_token_p50_seconds), ".number"],
      ["p95", (row) => duration(row.first_token_p95_seconds), ".number"],
      ["Whole reply, p50", (row) => duration(row.duration_p50_seconds), ".number"],
      ["Hit rate", (row) => (row.hit_rate_is_estimated ? h("span.estimated", `${percent(row.hit_rate)}, est.`) : percent(row.hit_rate)), ".number"],
    ]),
  ];
}
