// One device: its state, commands, readings, settings and events.

import { get } from "./api.js";
import { commandPanel } from "./commands.js";
import { card, el, link, patch, state, table } from "./dom.js";
import { eventTable } from "./events.js";
import { lastList } from "./fleet.js";
import { ago, count, health, interval, seen, tags, value } from "./format.js";
import { readingsPanel } from "./readings.js";

/**
 * @typedef {import("./api.js").DeviceDetails} DeviceDetails
 * @typedef {import("./api.js").Reading} Reading
 * @typedef {import("./api.js").Setting} Setting
 * @typedef {import("./api.js").EventPage} EventPage
 */

const RECENT = "20";
const TONES = new Map([
  ["applied", "good"],
  ["pending", "warn"],
  ["rejected", "bad"],
]);

/**
 * @param {string} name
 * @param {URLSearchParams} parameters
 * @param {() => void} refresh
 * @returns {import("./dom.js").View}
 */
export function deviceView(name, parameters, refresh) {
  /** @param {string} id */
  const box = (id) => el("div", { class: "scrolls", id, tabindex: "0" });
  const heading = el("div", { class: "bar heading" }, el("h1", {}, name));
  const facts = el("div", { class: "card" });
  const [recent, history] = [box("recent"), box("history")];
  const [settings, events] = [box("settings"), box("events")];
  const commands = commandPanel(name, refresh);
  const readings = readingsPanel(name, parameters);
  const body = el(
    "div",
    { class: "stack", hidden: "" },
    // The commands come first, so that nothing above them can grow and move a Cancel.
    el("div", { class: "pair" }, commands.node, facts),
    ...readings.nodes,
    el(
      "div",
      { class: "pair" },
      card("Settings", settings),
      card("Events", events, link({ view: "events", device: name }, "All its events")),
      commands.history,
      card("Link history", history),
    ),
    card("Last stored", recent),
  );

  return {
    title: name,
    nodes: [el("a", { href: lastList(), class: "back" }, "← Fleet"), heading, body],
    close: readings.close,
    async update(_status, signal) {
      const newest = { device: name, order: "newest", limit: RECENT };
      /** @type {[DeviceDetails, {readings: Reading[]}, {settings: Setting[]}, EventPage]} */
      const [device, last, wanted, log] = await Promise.all([
        get(`devices/${encodeURIComponent(name)}`, signal),
        get("readings", signal, newest),
        get("settings", signal, { device: name }),
        get("events", signal, newest),
      ]);
      await commands.update(device, signal);
      body.hidden = false;
      patch(heading, el("h1", {}, device.name), health(device));
      patch(facts, ...describe(device));
      patch(recent, readingTable(last.readings));
      patch(settings, settingTable(wanted.settings));
      patch(events, eventTable(log.events, false));
      patch(history, historyTable(device.history));
      readings.update(device, last.readings);
    },
  };
}

/** @param {DeviceDetails} device */
function describe(device) {
  const { interval_seconds: seconds, last_failure: failure, lost_readings: lost } = device;
  const reset = device.last_reset;
  const place = reset?.addresses.length ? ` at ${reset.addresses.join(" ")}` : "";
  /** @type {[string, Node | string | null][]} */
  const facts = [
    ["Last seen", seen(device)],
    ["Reports", seconds ? `every ${interval(seconds)}` : "no interval declared"],
    ["Readings", count(device.readings) + (lost > 0 ? `, and ${count(lost)} lost` : "")],
    ["Class", device.class],
    ["Suite", device.suite],
    ["Firmware", device.firmware],
    ["Address", device.address],
    ["Last reset", reset && el("span", {}, `${reset.cause}${place}, `, ago(reset.time))],
    ["Tags", Object.keys(device.tags).length > 0 ? tags(device.tags) : null],
  ];
  const entries = facts.map(([label, fact]) =>
    el("div", {}, el("dt", {}, label), el("dd", {}, fact || "–")),
  );
  const warnings = [];
  if (device.clone_warning) {
    warnings.push(["Two nodes seemed to share this identity ", ago(device.clone_warning), "."]);
  }
  // A failure that it has since recovered from stays in the history.
  if (failure && Date.parse(failure.time) > Date.parse(device.last_seen ?? "1970")) {
    warnings.push(["It failed to connect ", ago(failure.time), `: ${failure.cause}`]);
  }
  return [
    el("dl", { class: "facts" }, ...entries),
    ...warnings.map((parts) => el("p", { class: "warning" }, ...parts)),
  ];
}

/** @param {Reading[]} readings */
function readingTable(readings) {
  return table(
    [
      ["Name", "wraps"],
      ["Value", "wraps"],
      ["Measured", "number wraps"],
      ["Arrived", "number wide-only"],
    ],
    readings.map((reading) => [
      reading.name,
      value(reading),
      reading.time ? ago(reading.time) : "unknown",
      ago(reading.received),
    ]),
    "No readings yet.",
  );
}

/** @param {Setting[]} settings */
function settingTable(settings) {
  return table(
    [
      ["Key", "wraps"],
      ["Value", "wraps"],
      ["From", "wraps wide-only"],
      ["State", "wraps"],
    ],
    settings.map((setting) => [
      setting.key,
      value(setting),
      setting.source,
      el(
        "div",
        {},
        state(setting.state, TONES.get(setting.state) ?? "idle"),
        el("div", { class: "note" }, setting.reason),
      ),
    ]),
    "None is set. Set one with `fyber setting set`.",
  );
}

/** @param {import("./api.js").LinkEvent[]} events */
function historyTable(events) {
  return table(
    [
      ["Event", ""],
      ["Detail", "wraps"],
      ["When", "number wraps"],
    ],
    events.toReversed().map(({ kind, detail, time }) => [kind, detail, ago(time)]),
    "Nothing has happened yet.",
  );
}
