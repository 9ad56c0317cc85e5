// Chooses the view that the address names, and keeps it fresh while it is looked at.

import { get, Refusal } from "./api.js";
import { deviceView } from "./device.js";
import { el, patch } from "./dom.js";
import { fleetView } from "./fleet.js";
import { ago } from "./format.js";

const PERIOD_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;

/** @type {import("./dom.js").View} */
let view;
let round = new AbortController();
let timer = 0;

/** @param {string} selector */
function part(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`the page lacks ${selector}`);
  return element;
}

function navigate() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const device = parameters.get("device");
  view = device ? deviceView(device, refresh) : fleetView(parameters, refresh);
  document.title = `${view.title} · Fyber`;
  part("main").replaceChildren(...view.nodes);
  scrollTo(0, 0);
  refresh();
}

/** Abandons the round under way, whose answers would be stale, and begins another. */
async function refresh() {
  clearTimeout(timer);
  round.abort();
  round = new AbortController();
  const { signal } = round;
  const start = performance.now();
  try {
    /** @type {import("./api.js").Status} */
    const status = await get("status", signal);
    await view.update(status, signal);
    if (status.server) showServer(status.server);
    else showLink("Live", "good", []);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Refusal) showLink("Refused", "warn", [error.message]);
    else showLink("Offline", "bad", ["The gateway does not answer. What you see may be old."]);
  }
  if (signal.aborted) return;
  // A slow gateway or link is asked less often.
  const pause = Math.min(Math.max(PERIOD_MS, 5 * (performance.now() - start)), LONGEST_PAUSE_MS);
  timer = setTimeout(refreshIfVisible, pause);
}

function refreshIfVisible() {
  if (!document.hidden) refresh();
}

/** @param {import("./api.js").Server} server */
function showServer({ version, listen, started, store_error, retention_error, config_error }) {
  const alerts = [];
  if (store_error) alerts.push(`Readings are not being stored: ${store_error}`);
  if (retention_error) alerts.push(`Old readings are not being deleted: ${retention_error}`);
  if (config_error) alerts.push(`The last reload was refused: ${config_error}`);
  showLink("Live", "good", alerts);
  patch(part("#about"), `Gateway ${version} on UDP ${listen.join(", ")}, started `, ago(started));
}

/**
 * @param {string} label
 * @param {string} tone
 * @param {string[]} alerts
 */
function showLink(label, tone, alerts) {
  part("#link").className = `state ${tone}`;
  patch(part("#link"), label);
  patch(part("#alerts"), ...alerts.map((text) => el("p", {}, text)));
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refreshIfVisible);
navigate();
