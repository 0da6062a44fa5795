export const unknown = "–";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const full = new Intl.NumberFormat("en");

/** @param {Maybe} value */
export const compact = (value) => (value === null ? unknown : short.format(Math.round(value * 100) / 100 || 0));

/** @param {Maybe} value */
export const whole = (value) => (value === null ? unknown : full.format(value));

/** @param {Maybe} share */
export const percent = (share, digits = 1) => (share === null ? unknown : `${(100 * share).toFixed(digits)}%`);

/** @param {Maybe} seconds */
export function duration(seconds) {
  if (seconds === null) return unknown;
  return seconds < 1 ? `${Number((seconds * 1000).toPrecision(3))} ms` : `${Number(seconds.toPrecision(3))} s`;
}

/** @param {number} seconds */
export function ago(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

/** @param {number} part @param {number} all */
export const ratio = (part, all) => (all > 0 ? part / all : null);

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => Maybe} value
 */
export const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
