// Recent requests, and why each went where it did.

import { h, table, titled } from "./dom.js";
import { ago, duration, unknown, whole } from "./format.js";

const reasons = new Map([
  ["warm", "The replica holds the longest known prefix."],
  ["cold", "No replica holds any of the prompt."],
  ["spill", "A better-placed replica was too busy."],
  ["spread", "The prefix is so common that it needs another copy."],
  ["hint", "Its session key went there last."],
  ["load", "There was no prompt to go by."],
  ["stored", "The replica holds the response or conversation that it names."],
  ["adapter", "The replica has the LoRA adapter on its GPU."],
  ["loaded", "The replica has the model in memory."],
  ["speculative", "The replica speculates, and was measured to write long replies faster."],
  ["decode", "The replica had the most room for the reply."],
  ["pull", "The replica could load the prefix from a busier one."],
]);
const tones = new Map([["warm", ".good"], ["spill", ".warn"]]);

/** @param {string} reason */
const meaning = (reason) => reasons.get(reason) ?? `The pool's policy is ${reason}.`;

/** @param {Routed} request */
const reason = ({ reason: name }) => (name === null ? unknown : titled(meaning(name), h(`span.pill${tones.get(name) ?? ""}`, name)));

/** @param {Routed} request */
const outcome = (request) => h(["served", "cancelled", null].includes(request.outcome) ? "span" : "span.bad", request.outcome ?? "running", (request.status ?? 200) === 200 ? null : `, ${request.status}`);

/** @param {Routed[]} list */
export function requests(list) {
  if (list.length === 0) return [h("p.empty", "No recent requests")];
  return [
    table(list, [
      ["Request", (each) => (each.id ? h("button.id", each.id) : unknown)],
      ["Reason", reason],
      ["Replica", (each) => each.replica ?? unknown],
      ["Model", (each) => each.model || unknown],
      ["Outcome", outcome],
      ["Prompt", (each) => whole(each.measured.prompt_tokens), ".number"],
      ["Cached", (each) => whole(each.measured.cached_tokens), ".number"],
      ["Cached, est.", (each) => whole(each.estimated.cached_tokens), ".number.estimated"],
      ["First token", (each) => duration(each.measured.first_token_seconds), ".number"],
      ["When", (each) => ago(each.age_seconds), ".number"],
    ]),
  ];
}

/** @param {Explained} request */
export function explanation(request) {
  return [
    h("p", h("code", request.id)),
    h("p", `${request.model || "No model"}, ${ago(request.age_seconds)}: `, outcome(request), request.replica && ` on ${request.replica}`, `, after ${duration(request.measured.duration_seconds)}.`),
    request.error && h("p.bad", `${request.error.code}. ${request.error.message}`),
    ...request.earlier_attempts.map((each) => h("p", `Tried first on ${each.replica}: ${each.outcome}${each.status ? `, ${each.status}` : ""}, after ${duration(each.duration_seconds)}.`)),
    request.reason === null ? null : h("p", reason(request), " ", meaning(request.reason)),
    request.prefill_replica && h("p", `${request.prefill_replica} computed the prompt.`),
    request.waited_for && h("p", `It waited ${duration(request.measured.wait_seconds)} for ${request.waited_for === "cache" ? "room in the caches" : "a place on a replica"}.`),
    ...(request.candidates.length === 0 ? [] : candidates(request)),
  ].filter((part) => part instanceof Node);
}

/** @param {Explained} request */
function candidates(request) {
  return [
    table(request.candidates, [
      ["Replica", ({ replica, chosen }) => h(chosen ? "b" : "span", replica ?? "removed", chosen ? " (chosen)" : null)],
      ["In flight", (each) => whole(each.in_flight), ".number"],
      ["Matched tokens, est.", (each) => whole(each.matched_tokens), ".number.estimated"],
      ["Queued tokens, est.", (each) => whole(each.queued_tokens), ".number.estimated"],
      ["Cost, est.", (each) => whole(each.cost), ".number.estimated"],
    ]),
    h("p.muted.more", `${request.candidates.length} of ${request.candidate_count} candidates`),
  ];
}
