// The whole fleet: its figures, which filter the list of its devices, and the rollouts under way.

import { get } from "./api.js";
import { card, el, link, note, onButton, patch, state, svg } from "./dom.js";
import { count, size } from "./format.js";
import { deviceList } from "./list.js";
import { isUnderWay, progress } from "./rollouts.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {{label: Node | string, count: number, key: string, value: string}} Share
 */

const REMEMBERED = "fyber-list";

/** The address of the list as it was last seen in this tab. */
export function lastList() {
  return `#${sessionStorage.getItem(REMEMBERED) ?? ""}`;
}

/**
 * @param {URLSearchParams} address
 * @param {() => void} refresh
 * @returns {import("./dom.js").View}
 */
export function fleetView(address, refresh) {
  const figures = el("dl", { class: "figures" });
  const rollouts = el("div", { class: "stack" });
  const shares = el("div", { class: "shares" });
  // On a phone, the list that a filter changes would be off the screen.
  let mustReveal = address.size > 0;

  let remembered = `${address}`;
  sessionStorage.setItem(REMEMBERED, remembered);
  function remember() {
    remembered = `${address}`;
    history.replaceState(null, "", `#${remembered}`);
    sessionStorage.setItem(REMEMBERED, remembered);
  }
  const list = deviceList(address, () => {
    mustReveal = true;
    remember();
    refresh();
  });
  for (const buttons of [figures, shares]) {
    onButton(buttons, ({ name, value }) => list.toggle(name, value));
  }

  return {
    title: "Fleet",
    nodes: [el("h1", { class: "unseen" }, "Fleet"), figures, rollouts, shares, list.node],
    async update(status, signal) {
      /** @type {[{rollouts: import("./api.js").Rollout[]}, unknown]} */
      const [all] = await Promise.all([get("rollouts", signal), list.update(signal)]);
      // The list goes back by itself from a page that has become empty.
      if (`${address}` !== remembered && list.node.isConnected) remember();
      const details = () => link({ view: "rollouts" }, "Details");
      patch(figures, ...describeFigures(status));
      patch(rollouts, ...all.rollouts.filter(isUnderWay).map((it) => progress(it, details())));
      patch(shares, ...describeShares(status, address));
      const { top } = list.node.getBoundingClientRect();
      if (mustReveal && (top < 0 || top > innerHeight - 200)) list.node.scrollIntoView();
      mustReveal = false;
    },
  };
}

/** @param {Status} status */
function describeFigures({ server, ...status }) {
  const drops = Object.entries(server?.drops ?? {}).sort(([, a], [, b]) => b - a);
  const dropped = drops.reduce((sum, [, times]) => sum + times, 0);
  const reason = drops[0] ? `most: ${drops[0][0].replaceAll("_", " ")}` : "since the start";
  const pending = el("button", { class: "plain", name: "pending", value: "true" }, "pending");
  /** @type {[string, number, Node | string][]} */
  const figures = [
    ["Devices", status.devices, server ? `${count(server.sessions)} in session` : "with this tag"],
    ["Readings", status.readings, server ? `${size(status.store_bytes)} stored` : "received"],
    ["Commands", status.pending_commands, status.pending_commands > 0 ? pending : "pending"],
  ];
  // A token that is limited to a tag is told nothing of the server.
  if (server) figures.push(["Packets dropped", dropped, reason]);
  return figures.map(([label, figure, detail]) =>
    el(
      "div",
      { class: "card" },
      el("dt", {}, label),
      el("dd", { class: "figure" }, count(figure)),
      el("dd", { class: "note" }, detail),
    ),
  );
}

/**
 * @param {Status} status
 * @param {URLSearchParams} filter
 */
function describeShares(status, filter) {
  const { devices, overdue, never_seen, revoked, suspended, clone_warnings } = status;
  const ok = devices - overdue - never_seen - suspended;
  /** @type {Share[]} */
  const healths = [
    { label: state("OK", "good"), count: ok, key: "health", value: "ok" },
    { label: state("Overdue", "warn"), count: overdue, key: "health", value: "overdue" },
    { label: state("Never seen", "idle"), count: never_seen, key: "health", value: "never_seen" },
    { label: state("Revoked", "idle"), count: revoked, key: "health", value: "revoked" },
  ];
  if (suspended > 0) {
    const label = state("Suspended", "idle");
    healths.push({ label, count: suspended, key: "health", value: "suspended" });
  }
  if (clone_warnings > 0) {
    const label = state("Cloned?", "bad");
    healths.unshift({ label, count: clone_warnings, key: "clone_warning", value: "true" });
  }
  /** @type {(key: string, counts: Record<string, number>) => Share[]} */
  const tally = (key, counts) =>
    Object.entries(counts).map(([value, count]) => ({ label: value, count, key, value }));
  /** @type {(title: string, all: Share[]) => HTMLElement} */
  const group = (title, all) => {
    const buttons = all.map((share) => shareButton(share, devices + revoked, filter));
    const box = el("div", { class: "scrolls" }, ...buttons);
    return card(title, all.length === 0 ? note("None yet.") : box);
  };
  const suites = group("Suite", tally("suite", status.suites));
  if (Object.keys(status.suites).some((suite) => /^fyber\d+$/.test(suite))) {
    suites.append(note("Fyber is a research KEM: without x25519, a suite rests on it alone."));
  }
  const versions = tally("firmware", status.firmware).sort((a, b) => b.count - a.count);
  const classes = group("Class", tally("class", status.classes));
  return [group("Health", healths), classes, suites, group("Firmware", versions)];
}

/**
 * @param {Share} share
 * @param {number} total
 * @param {URLSearchParams} filter
 */
function shareButton({ label, count: members, key, value }, total, filter) {
  const percent = members === 0 ? 0 : Math.max(2, Math.round((100 * members) / total));
  const meter = svg("rect", { width: `${percent}%`, height: "100%" });
  return el(
    "button",
    { class: "share", name: key, value, "aria-pressed": `${filter.get(key) === value}` },
    el("span", typeof label === "string" ? { title: label } : {}, label),
    svg("svg", { class: "meter", "aria-hidden": "true" }, meter),
    el("span", { class: "number" }, count(members)),
  );
}
