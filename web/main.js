import { versions } from "./aliases.js";
import * as api from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, control, h, render } from "./dom.js";
import { prefixes, replicas, warnings } from "./fleet.js";
import { overloads } from "./overload.js";
import { explanation, requests } from "./requests.js";
import { lackCachedCounts, misses, potential, summary } from "./savings.js";
import { splits } from "./split.js";
import { tenants } from "./tenants.js";

const refreshMs = 2000;

/** @type {{status: Status, steps: Step[], recent: Routed[], choice: string, at: Date} | undefined} */
let latest;
let timer = 0;
let refreshes = 0;
/** @type {string | undefined} */
let listedChoice;

/** @param {string} text @param {"good" | "warn" | "bad"} tone */
function showConnection(text, tone) {
  render(byId("connection"), [new Text(text)]);
  byId("connection").className = `state ${tone}`;
}

/** @param {Pool[]} pools */
function offerPools(pools) {
  const select = control("pool");
  const chosen = select.value;
  render(select, [new Option("All pools", ""), ...pools.map(({ name }) => new Option(name, name))]);
  select.value = pools.some(({ name }) => name === chosen) ? chosen : "";
  select.hidden = pools.length < 2;
}

function draw() {
  if (!latest) return;
  const { status, steps, recent, choice } = latest;
  offerPools(status.pools);
  const chosen = control("pool").value;
  const isChosen = (/** @type {string | null} */ pool) => !chosen || pool === null || pool === chosen;
  const pools = status.pools.filter((pool) => isChosen(pool.name));
  byId("version").textContent = status.version;
  byId("base-url").textContent = status.base_url.replace(/\/\/(0\.0\.0\.0|\[::\]):/, `//${location.hostname}:`);
  byId("welcome").hidden = pools.some((pool) => pool.measured.prompt_tokens > 0 || pool.replicas.some((each) => each.requests + each.in_flight > 0));
  const uncounted = lackCachedCounts(pools, status.warnings);
  render(byId("summary"), summary(pools, uncounted));
  render(byId("overload"), overloads(pools));
  render(byId("warnings"), warnings(status.warnings.filter((warning) => isChosen(warning.pool))));
  render(byId("misses"), misses(pools, uncounted));
  render(byId("potential"), potential(pools));
  render(byId("replicas"), replicas(pools, control("filter").value));
  byId("split-card").hidden = pools.every((pool) => pool.split === null);
  render(byId("split"), splits(pools));
  byId("aliases-card").hidden = status.aliases.length === 0;
  render(byId("aliases"), versions(status.aliases));
  byId("tenants-card").hidden = status.tenants.length === 0;
  render(byId("tenants"), status.tenants.length === 0 ? [] : tenants(status.tenants, pools));
  render(byId("prefixes"), prefixes(pools));
  const holdsStill = control("pause").checked || byId("requests").matches(":hover");
  if (!holdsStill || choice !== listedChoice) render(byId("requests"), requests(recent));
  listedChoice = choice;
  drawCharts(uncounted ? steps.map((step) => ({ ...step, measured: { ...step.measured, checked_tokens: 0 } })) : steps);
}

/** @param {"live" | "locked" | "offline"} mode */
function show(mode) {
  byId("sign-in").hidden = mode !== "locked";
  byId("offline").hidden = mode !== "offline";
  byId("main").hidden = mode === "locked" || !latest;
  byId("main").classList.toggle("stale", mode === "offline");
}

/** @param {api.HttpError} refusal */
function askForToken(refusal) {
  show("locked");
  showConnection("Locked", "warn");
  const prompt = api.hasToken()
    ? "That is not this gateway's admin token. Use the one that it was started with, in WARMROUTE_ADMIN_TOKEN or admin_token_file, and not an API key."
    : "This gateway needs its admin token to show any figures.";
  const cause = api.hasToken() && refusal.message.includes("send the admin token") ? prompt : refusal.message;
  byId("refusal").textContent = refusal.status === 401 ? prompt : cause;
  control("token").focus();
}

function showOffline() {
  show("offline");
  showConnection("Disconnected", "bad");
  const age = latest ? ` These figures are from ${latest.at.toLocaleTimeString()}.` : "";
  render(byId("offline"), [new Text(`The gateway does not answer. Trying again.${age}`)]);
}

async function refresh() {
  clearTimeout(timer);
  if (document.hidden && latest) return;
  const turn = ++refreshes;
  const [pool, failed] = [control("pool").value, control("failed").checked];
  const replies = await Promise.all([api.status(), api.history(control("range").value, pool), api.requests(pool, failed)])
    .catch((/** @type {Error} */ error) => error);
  if (turn !== refreshes) return;
  if (replies instanceof api.HttpError && [401, 403].includes(replies.status)) return askForToken(replies);
  timer = setTimeout(refresh, refreshMs);
  if (!Array.isArray(replies)) return showOffline();
  const [status, { steps }, { requests: recent }] = replies;
  latest = { status, steps, recent, choice: `${pool} ${failed}`, at: new Date() };
  show("live");
  showConnection(status.ready ? "Live" : "Not ready", status.ready ? "good" : "bad");
  draw();
}

/** @param {string} id */
async function explain(id) {
  const content = await api.explained(id).then(explanation, (error) => [
    h("p.empty", error.status === 404 ? "This gateway remembers no request with that id." : "The gateway does not answer."),
  ]);
  render(byId("candidates"), content);
  /** @type {HTMLDialogElement} */ (byId("explanation")).showModal();
}

// A plain link would not carry the admin token.
async function saveTenants() {
  byId("csv-refusal").hidden = true;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await api.tenantsCsv());
  link.download = "tenants.csv";
  link.click();
  URL.revokeObjectURL(link.href);
}

/** @param {Error} error */
function explainNoCsv(error) {
  if (!(error instanceof api.HttpError) || error.status !== 503) return refresh();
  byId("csv-refusal").textContent = "Redis is down, so the sums would lack some use. Try again when it is back.";
  byId("csv-refusal").hidden = false;
}

byId("tenants-csv").addEventListener("click", () => saveTenants().catch(explainNoCsv));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = control("token").value.trim();
  control("token").value = "";
  if (/[^ -~]/.test(token)) {
    byId("refusal").textContent = "That has a character that no token has. Copy it again.";
    return;
  }
  api.setToken(token);
  refresh();
});
byId("requests").addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) explain(target.textContent ?? "");
});
byId("look-up").addEventListener("submit", (event) => {
  event.preventDefault();
  explain(control("request-id").value.trim());
});
byId("failed").addEventListener("change", refresh);
byId("pool").addEventListener("change", refresh);
byId("range").addEventListener("change", refresh);
byId("filter").addEventListener("input", draw);
document.addEventListener("visibilitychange", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
refresh();
