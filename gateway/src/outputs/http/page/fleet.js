// The whole fleet: its figures, and a page of its devices. The gateway filters and pages, so the
// browser's work does not grow with the fleet.

import { get } from "./api.js";
import { card, el, note, patch, state, svg, table } from "./dom.js";
import { count, health, seen, size } from "./format.js";

/**
 * @typedef {import("./api.js").Status} Status
 * @typedef {{label: Node | string, count: number, key: string, value: string}} Share
 */

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 120;
const FILTERS = ["search", "class", "suite", "health", "clone_warning"];

/**
 * @param {URLSearchParams} parameters
 * @param {() => void} refresh
 * @returns {import("./dom.js").View}
 */
export function fleetView(parameters, refresh) {
  const filter = new URLSearchParams([...parameters].filter(([key]) => FILTERS.includes(key)));
  /** @type {string[]} Where each page after the first begins, up to the one shown. */
  let cursors = [];
  /** @type {?string} */
  let nextCursor = null;

  const figures = el("dl", { class: "figures" });
  const shares = el("div", { class: "shares" });
  const list = el("div");
  const position = el("span", { class: "note" });
  const clear = el("button", { hidden: "" }, "Clear filters");
  const previous = el("button", { disabled: "" }, "Previous");
  const next = el("button", { disabled: "" }, "Next");
  const hint = "Search by name or firmware";
  const search = el("input", { type: "search", placeholder: hint, "aria-label": hint });
  search.value = filter.get("search") ?? "";

  /** @param {string[]} wanted */
  function turnTo(wanted) {
    cursors = wanted;
    nextCursor = null;
    refresh();
  }

  /** @param {[string, string][]} changes An empty value lifts that filter. */
  function narrow(...changes) {
    for (const [key, value] of changes) value ? filter.set(key, value) : filter.delete(key);
    history.replaceState(null, "", `#${filter}`);
    turnTo([]);
  }

  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    const apply = () => search.isConnected && narrow(["search", search.value]);
    typing = setTimeout(apply, TYPING_PAUSE_MS);
  });
  shares.addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (!button) return;
    const { name, value } = button;
    narrow([name, filter.get(name) === value ? "" : value]);
  });
  clear.addEventListener("click", () => {
    search.value = "";
    narrow(...FILTERS.map((key) => /** @type {[string, string]} */ ([key, ""])));
  });
  previous.addEventListener("click", () => turnTo(cursors.slice(0, -1)));
  next.addEventListener("click", () => nextCursor && turnTo([...cursors, nextCursor]));

  const devices = el(
    "section",
    { class: "card", id: "devices" },
    el("div", { class: "bar" }, el("h2", {}, "Devices"), clear, search),
    list,
    el("div", { class: "bar" }, position, previous, next),
  );
  return {
    title: "Fleet",
    nodes: [el("h1", { class: "unseen" }, "Fleet"), figures, shares, devices],
    async update(status, signal) {
      const query = { ...Object.fromEntries(filter), limit: `${PAGE_SIZE}` };
      /** @type {import("./api.js").DevicePage} */
      const page = await get("devices", signal, { ...query, after: cursors.at(-1) ?? "" });
      patch(figures, ...describeFigures(status));
      patch(shares, ...describeShares(status, filter));
      patch(list, deviceTable(page.devices, filter.size > 0));
      const skipped = cursors.length * PAGE_SIZE;
      const shown = `${count(skipped + 1)}–${count(skipped + page.devices.length)}`;
      patch(position, page.devices.length > 0 ? `${shown} of ${count(page.total)}` : "");
      nextCursor = page.more ? page.cursor : null;
      next.disabled = !page.more;
      previous.disabled = cursors.length === 0;
      clear.hidden = filter.size === 0;
    },
  };
}

/** @param {Status} status */
function describeFigures({ server, ...status }) {
  const drops = Object.entries(server?.drops ?? {}).sort(([, a], [, b]) => b - a);
  const dropped = drops.reduce((sum, [, times]) => sum + times, 0);
  const reason = drops[0] ? `most: ${drops[0][0].replaceAll("_", " ")}` : "since the start";
  /** @type {[string, number, string][]} */
  const figures = [
    ["Devices", status.devices, server ? `${count(server.sessions)} in session` : "with this tag"],
    ["Readings", status.readings, server ? `${size(status.store_bytes)} stored` : "received"],
    ["Commands", status.pending_commands, "pending"],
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
    return card(title, ...buttons, all.length === 0 ? note("None yet.") : null);
  };
  const suites = group("Suite", tally("suite", status.suites));
  if (Object.keys(status.suites).some((suite) => /^fyber\d+$/.test(suite))) {
    suites.append(note("Fyber is a research KEM: without x25519, a suite rests on it alone."));
  }
  return [group("Health", healths), group("Class", tally("class", status.classes)), suites];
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
    el("span", {}, label),
    svg("svg", { class: "meter", "aria-hidden": "true" }, meter),
    el("span", { class: "number" }, count(members)),
  );
}

/**
 * @param {import("./api.js").Device[]} devices
 * @param {boolean} isFiltered
 */
function deviceTable(devices, isFiltered) {
  return table(
    [
      ["Name", "wraps"],
      ["Health", ""],
      ["Class", "wide-only"],
      ["Suite", "wide-only"],
      ["Firmware", "wide-only wraps"],
      ["Readings", "wide-only number"],
      ["Last seen", "number"],
    ],
    devices.map((device) => [
      el("a", { href: `#${new URLSearchParams({ device: device.name })}` }, device.name),
      health(device),
      device.class,
      device.suite ?? "–",
      device.firmware || "–",
      count(device.readings),
      seen(device),
    ]),
    isFiltered ? "No device matches." : "No devices yet. Enrol one with `fyber device add`.",
  );
}
