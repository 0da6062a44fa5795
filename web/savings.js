// What the chosen pools save and miss, together.

import { bar, filled, h } from "./dom.js";
import { compact, duration, percent, ratio, sum, unknown } from "./format.js";

/** @type {[Cause, string, string][]} */
const causes = [
  ["new", "New", "Not seen before. warmroute analyze tells if that could change."],
  ["evicted", "Evicted", "Seen, but no longer held anywhere."],
  ["spilled", "Spilled", "Held by another replica than the chosen one."],
  ["unexplained", "Unexplained", "Expected, but not delivered. Check the engines."],
];

/**
 * A sum that leaves out some pools would mislead.
 * @param {Pool[]} pools @param {(pool: Pool) => Maybe} value
 */
const sumIfKnown = (pools, value) => (pools.some((pool) => value(pool) === null) ? null : sum(pools, value));

/** @param {Pool[]} pools @param {(estimated: Pool["estimated"]) => Maybe} rate */
function estimatedRate(pools, rate) {
  const tokens = sum(pools, ({ estimated }) => (rate(estimated) ?? 0) * estimated.prompt_tokens);
  return ratio(tokens, sum(pools, (pool) => pool.estimated.prompt_tokens));
}

/** @param {"measured" | "estimated"} kind @param {string} title @param {string} value @param {string} unit @param {string} note */
function tile(kind, title, value, unit, note) {
  return h(
    "div.card",
    h("h2", title),
    h(`p.figure.${kind}`, value, " ", value === unknown ? null : h("small", unit)),
    h("p.muted", note),
    h(`span.tag.${kind}`, kind),
  );
}

/**
 * Replies without a count of cached tokens would pass for misses.
 * @param {Pool[]} pools @param {Warning[]} warnings
 */
export const lackCachedCounts = (pools, warnings) =>
  pools.some(({ name, measured, estimated }) =>
    (estimated.prompt_tokens > 0 && measured.hit_rate === null) ||
    warnings.some(({ code, pool }) => code === "no_cached_tokens" && pool === name));

const uncountedNote = "Unknown: engines have reported no cached tokens";

/** @param {Maybe} seconds */
function gpuTime(seconds) {
  if (seconds === null) return unknown;
  return Math.abs(seconds) < 3600 ? `${compact(seconds)} s` : `${compact(seconds / 3600)} h`;
}

/** @param {Pool[]} pools @param {boolean} uncounted */
export function summary(pools, uncounted) {
  const prompt = sum(pools, (pool) => pool.measured.checked_tokens);
  const cached = sum(pools, (pool) => Math.max(0, pool.measured.cached_tokens - pool.measured.warming_tokens));
  const used = pools.filter((pool) => pool.estimated.prompt_tokens + pool.measured.prompt_tokens > 0);
  const known = (/** @type {(pool: Pool) => Maybe} */ value) => (prompt > 0 && !uncounted ? sumIfKnown(used, value) : null);
  const hours = known((pool) => pool.measured.gpu_hours_saved_per_day);
  const money = known((pool) => pool.measured.money_saved_per_day);
  const extraMoney = known((pool) => pool.estimated.money_saved_over_random_per_day);
  const random = estimatedRate(pools, (estimated) => estimated.random_hit_rate);
  const times = pools.map((pool) => pool.measured.time_to_first_token);
  const firstTokens = sum(times, (each) => each.count);
  const tail = times.length === 1 ? (times[0].p99_seconds ?? null) : null;
  const kvTokens = sum(pools, (pool) => pool.estimated.peak_kv_saved_tokens);
  const kvBytes = sumIfKnown(pools, (pool) => pool.estimated.peak_kv_saved_bytes);
  const saved = hours === null
    ? "Known once hits are counted and a stream's prefill is timed"
    : `${compact(hours)} hours a day since the start. ${money === null ? "Set gpu_hour_price for money" : `Worth ${compact(money)} a day`}`;
  return [
    tile("measured", "Hit rate", uncounted ? unknown : percent(ratio(cached, prompt)), "",
      uncounted ? uncountedNote : `${compact(cached)} of ${compact(prompt)} prompt tokens`),
    tile("measured", "GPU time saved", gpuTime(known((pool) => pool.measured.gpu_seconds_saved)), "so far",
      uncounted ? uncountedNote : saved),
    tile("measured", "Mean first token", duration(ratio(sum(times, (each) => each.sum_seconds), firstTokens)), "",
      tail === null ? `Over ${compact(firstTokens)} streamed replies` : `99% within ${duration(tail)}`),
    tile("estimated", "Saved over random", gpuTime(known((pool) => pool.estimated.gpu_seconds_saved_over_random)), "so far",
      (extraMoney === null ? "" : `Worth ${compact(extraMoney)} a day. `) +
        (random === null ? "On the same traffic" : `Random would hit ${percent(random, 0)}`)),
    tile("estimated", "KV memory saved", random === null ? unknown : compact(kvTokens), "tokens",
      kvBytes === null ? "At peak, by shared prefixes" : `${compact(kvBytes / 2 ** 30)} GiB at peak`),
  ];
}

/** @param {Pool[]} pools @param {boolean} uncounted */
export function misses(pools, uncounted) {
  if (uncounted) return [h("p.empty", uncountedNote)];
  const tokens = (/** @type {Cause} */ cause) => sum(pools, (pool) => pool.measured.missed_tokens[cause]);
  const all = sum(causes, ([cause]) => tokens(cause));
  if (all === 0) return [h("p.empty", "No missed tokens yet")];
  return [
    h("p.muted", `${compact(all)} tokens, split by what the router knew`),
    h("div.bar", ...causes.map(([cause]) => filled(tokens(cause) / all, h(`div.${cause}`)))),
    ...causes.map(([cause, name, advice]) =>
      h("div.cause", h(`span.key.${cause}`, name), h("b", percent(tokens(cause) / all)), h("p.muted", advice)),
    ),
    ...pools.flatMap(({ name, advice }) => advice.map(({ message }) => h("p.advice.estimated", pools.length > 1 ? `${name}: ` : null, message))),
  ];
}

/** @param {Pool[]} pools */
export function potential(pools) {
  if (pools.every((pool) => pool.estimated.prompt_tokens === 0)) return [h("p.empty", "No prompts yet")];
  /** @type {[string, (estimated: Pool["estimated"]) => Maybe][]} */
  const rates = [
    ["Available in traffic", (estimated) => estimated.available_rate],
    ["Chosen by the router", (estimated) => estimated.chosen_rate],
    ["Random routing", (estimated) => estimated.random_hit_rate],
    ["Half the cache", (estimated) => estimated.hit_rate_by_cache_size["0.5"]],
    ["This cache, pooled", (estimated) => estimated.hit_rate_by_cache_size["1"]],
    ["Twice the cache", (estimated) => estimated.hit_rate_by_cache_size["2"]],
    ["Four times the cache", (estimated) => estimated.hit_rate_by_cache_size["4"]],
  ];
  return rates.map(([name, rate]) => {
    const share = estimatedRate(pools, rate);
    return h("div.rate", h("span", name), bar(share), h("span.estimated", percent(share)));
  });
}
