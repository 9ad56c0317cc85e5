// Says whether what the page shows is current. A check of its own tells a gateway that has hung from
// one that is slow to answer.

import { isAnswering, Refusal } from "./api.js";
import { el, part, patch } from "./dom.js";
import { ago } from "./format.js";

/** @typedef {{label: string, tone: string, alerts: string[]}} Verdict */

const PERIOD_MS = 1500;
const PATIENCE_MS = 3000;
const OLD = "What you see may be old.";

/** @type {Verdict} What came of the last round of requests. */
let outcome = { label: "", tone: "idle", alerts: [] };
/** @type {?number} When the oldest round without an outcome began. */
let waitingSince = null;
let isSilent = false;

export function noteRound() {
  waitingSince ??= performance.now();
}

/** @param {import("./api.js").Status} status */
export function showStatus({ server }) {
  const alerts = [];
  if (server?.store_error) alerts.push(`Readings are not being stored: ${server.store_error}`);
  if (server?.retention_error) {
    alerts.push(`Old readings are not being deleted: ${server.retention_error}`);
  }
  if (server?.config_error) alerts.push(`The last reload was refused: ${server.config_error}`);
  if (server) {
    const { version, listen, started } = server;
    patch(part("#about"), `Gateway ${version} on UDP ${listen.join(", ")}, started `, ago(started));
  }
  isSilent = false;
  conclude({ label: "Live", tone: "good", alerts });
}

/** @param {unknown} error */
export function showTrouble(error) {
  if (!(error instanceof Refusal)) {
    conclude({ label: "Stale", tone: "bad", alerts: [`The last refresh failed. ${OLD}`] });
  } else if (error.status === 401) {
    const alerts = [`The gateway wants a token. Reload to sign in. ${OLD}`];
    conclude({ label: "Signed out", tone: "warn", alerts });
  } else {
    conclude({ label: "Refused", tone: "warn", alerts: [error.message] });
  }
}

/** @param {Verdict} verdict */
function conclude(verdict) {
  outcome = verdict;
  waitingSince = null;
  show();
}

/** @returns {Verdict} */
function judge() {
  if (isSilent) {
    return { label: "Offline", tone: "bad", alerts: [`The gateway does not answer. ${OLD}`] };
  }
  const isSlow = waitingSince !== null && performance.now() - waitingSince > PATIENCE_MS;
  return isSlow ? { ...outcome, label: "Waiting", tone: "warn" } : outcome;
}

function show() {
  const { label, tone, alerts } = judge();
  part("#link").className = `state ${tone}`;
  patch(part("#link"), label);
  patch(part("#alerts"), ...alerts.map((text) => el("p", {}, text)));
}

async function watch() {
  if (!document.hidden) {
    const wasSilent = isSilent;
    isSilent = !(await isAnswering(PATIENCE_MS));
    if (wasSilent && !isSilent) dispatchEvent(new Event("fyber-back"));
    show();
  }
  setTimeout(watch, PERIOD_MS);
}

setTimeout(watch, PERIOD_MS);
