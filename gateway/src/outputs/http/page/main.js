// Chooses the view that the address names, and keeps it fresh while it is looked at.

import { get, NoAnswer, Refusal } from "./api.js";
import { deviceView } from "./device.js";
import { part } from "./dom.js";
import { eventsView } from "./events.js";
import { fleetView, lastList } from "./fleet.js";
import { noteRound, showStatus, showTrouble } from "./link.js";
import { rolloutsView } from "./rollouts.js";

const PERIOD_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;

/** @type {import("./dom.js").View} */
let view;
let round = new AbortController();
let timer = 0;

/** @param {URLSearchParams} parameters */
function choose(parameters) {
  const device = parameters.get("device");
  if (parameters.get("view") === "events") return eventsView(parameters, refresh);
  if (parameters.get("view") === "rollouts") return rolloutsView(refresh);
  return device ? deviceView(device, parameters, refresh) : fleetView(parameters, refresh);
}

function navigate() {
  view?.close?.();
  view = choose(new URLSearchParams(location.hash.slice(1)));
  document.title = `${view.title} · Fyber`;
  part("#devices-tab").setAttribute("href", lastList());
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
  noteRound();
  try {
    /** @type {import("./api.js").Status} */
    const status = await get("status", signal);
    await view.update(status, signal);
    part("#devices-tab").setAttribute("href", lastList());
    showStatus(status);
  } catch (error) {
    if (signal.aborted) return;
    showTrouble(error);
    if (!(error instanceof Refusal || error instanceof NoAnswer)) reportError(error);
    // Each further request would make the browser ask for a password again.
    if (error instanceof Refusal && error.status === 401) return;
  }
  if (signal.aborted) return;
  // A slow gateway or link is asked less often.
  const pause = Math.min(Math.max(PERIOD_MS, 5 * (performance.now() - start)), LONGEST_PAUSE_MS);
  timer = setTimeout(refreshIfVisible, pause);
}

function refreshIfVisible() {
  if (!document.hidden) refresh();
}

addEventListener("hashchange", navigate);
addEventListener("fyber-back", refreshIfVisible);
document.addEventListener("visibilitychange", refreshIfVisible);
navigate();
