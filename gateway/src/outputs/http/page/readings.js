// A device's readings over a range of time: a card for each sensor, with a plot if it has numbers.
// They load at a pace of their own, so a long range holds up nothing else.

import { report } from "./access.js";
import { get, now, Refusal } from "./api.js";
import { saveReadings } from "./csv.js";
import { el, note, onButton, patch } from "./dom.js";
import { figure } from "./plot.js";

/**
 * @typedef {import("./api.js").Series} Series
 * @typedef {import("./api.js").SeriesList} SeriesList
 * @typedef {{since: number, until: number}} Span
 */

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const RANGES = new Map([
  ["Hour", HOUR_MS],
  ["Day", DAY_MS],
  ["Week", 7 * DAY_MS],
  ["Month", 30 * DAY_MS],
  ["All", Infinity],
]);
/** A device's clock may be this far ahead and still count as right. */
const SLACK_MS = 60_000;
/** Without new readings, plots are fetched only this often, to let old ones leave the range. */
const QUIET_PERIOD_MS = 60_000;
/** After a request, the gateway is left alone for this many times as long. */
const REST = 10;

/** @param {Series} series */
const keyOf = ({ name, unit }) => JSON.stringify([name, unit]);
/** @param {Span} span */
const bounds = ({ since, until }) => ({
  since: new Date(since).toISOString(),
  until: new Date(until).toISOString(),
});

/**
 * @param {string} device
 * @param {URLSearchParams} parameters
 */
export function readingsPanel(device, parameters) {
  const path = `devices/${encodeURIComponent(device)}/series`;
  const ranges = el("div", { class: "ranges", role: "group", "aria-label": "Time range" });
  const plots = el("div", { class: "plots" });
  const outcome = el("p", { class: "note", role: "status" });
  const closed = new AbortController();
  let range = [...RANGES.keys()].find((label) => label === parameters.get("range"));
  let loading = new AbortController();
  /** @type {?(SeriesList & Span)} What has been loaded of the range. */
  let shown = null;
  /** @type {SeriesList} Every sensor with its last reading, however old that is. */
  let sensors = { series: [], complete: true };
  /** @type {Series[]} Those that have a reading which is dated in the future. */
  let ahead = [];
  let trouble = "";
  let lastSeen = 0;
  /** How many readings the device had when `shown` was asked for. */
  let counted = -1;
  const due = { plotsNotBefore: 0, plotsAnyway: 0, sensors: 0 };
  /** @type {?{key: string, percent: number}} */
  let pointer = null;

  function draw() {
    /** @param {string} label */
    const button = (label) =>
      el("button", { value: label, "aria-pressed": `${label === range}` }, label);
    patch(ranges, ...[...RANGES.keys()].map(button));
    const warning = trouble ? el("p", { class: "warning" }, trouble) : null;
    if (!shown) return patch(plots, warning ?? note("Loading…"));
    const span = { since: shown.since, until: shown.until, lastSeen };
    const inRange = new Map(shown.series.map((series) => [keyOf(series), series]));
    const ever = new Map(sensors.series.map((series) => [keyOf(series), series]));
    const future = new Map(ahead.map((series) => [keyOf(series), series]));
    const cards = [...new Map([...future, ...ever, ...inRange])]
      .sort(([, a], [, b]) => a.name.localeCompare(b.name))
      .map(([key, { latest }]) => {
        const percent = pointer?.key === key ? pointer.percent : null;
        const series = inRange.get(key) ?? null;
        return figure({ key, series, latest, future: future.get(key)?.latest, span, percent });
      });
    const remarks = [
      cards.length === 0 ? "No readings in this range." : "",
      shown.complete ? "" : "Only the readings stored last are drawn: there are too many.",
      shown.complete && !sensors.complete
        ? "A sensor that has long been quiet may be missing."
        : "",
    ];
    patch(plots, ...cards, warning, ...remarks.filter(Boolean).map(note));
  }

  /** @param {number} readings */
  async function load(readings) {
    loading.abort();
    loading = new AbortController();
    const signal = AbortSignal.any([loading.signal, closed.signal]);
    const start = Date.now();
    const since = Math.max(0, now() - (RANGES.get(range ?? "") ?? DAY_MS));
    const span = { since, until: now() + SLACK_MS };
    due.plotsNotBefore = Infinity;
    try {
      /** @type {SeriesList} */
      const list = await get(path, signal, bounds(span));
      shown = { ...list, ...span };
      trouble = "";
      counted = readings;
    } catch (error) {
      if (signal.aborted) return;
      const cause = error instanceof Refusal ? error.message : "the gateway does not answer";
      trouble = `The readings ${shown ? "shown are old" : "cannot be loaded"}: ${cause}`;
    }
    due.plotsNotBefore = Date.now() + REST * (Date.now() - start);
    due.plotsAnyway = trouble ? 0 : Date.now() + QUIET_PERIOD_MS;
    draw();
  }

  async function findSensors() {
    const start = Date.now();
    due.sensors = Infinity;
    const incomplete = () => ({ ...sensors, complete: false });
    const present = new Date(now() + SLACK_MS).toISOString();
    /** @type {(span: Record<string, string>) => Promise<SeriesList>} */
    const latestOfEach = (span) => get(path, closed.signal, { points: "1", ...span });
    sensors = await latestOfEach({ until: present }).catch(incomplete);
    ahead = (await latestOfEach({ since: present }).catch(() => null))?.series ?? ahead;
    due.sensors = Date.now() + QUIET_PERIOD_MS + 5 * REST * (Date.now() - start);
    draw();
  }

  onButton(ranges, ({ value }) => {
    range = value;
    parameters.set("range", range);
    history.replaceState(null, "", `#${parameters}`);
    [shown, trouble] = [null, ""];
    draw();
    load(-1);
  });
  onButton(plots, ({ value }) => {
    const series = shown?.series.find((one) => keyOf(one) === value);
    if (!shown || !series) return;
    const span = bounds(shown);
    patch(outcome, "Fetching…");
    report(outcome, () => saveReadings(series.latest, span, closed.signal));
  });

  /** @param {PointerEvent} event */
  function follow({ target, clientX }) {
    const canvas = target instanceof Element ? target.closest(".canvas") : null;
    if (!canvas && !pointer) return;
    const { left, width } = (canvas ?? plots).getBoundingClientRect();
    const percent = (100 * (clientX - left)) / width;
    pointer = canvas && { key: canvas.getAttribute("data-key") ?? "", percent };
    draw();
  }
  plots.addEventListener("pointerdown", follow);
  plots.addEventListener("pointermove", follow);
  plots.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && follow(event));

  return {
    nodes: [el("div", { class: "bar" }, el("h2", {}, "Readings"), outcome, ranges), plots],
    close: () => closed.abort(),
    /**
     * @param {import("./api.js").Device} details
     * @param {import("./api.js").Reading[]} newest
     */
    update({ readings, last_seen }, newest) {
      // A day, unless that would show nothing of a device that has readings.
      const ages = newest.map(({ time, received }) => now() - Date.parse(time ?? received));
      range ??= ages.length > 0 && ages.every((age) => age >= DAY_MS) ? "All" : "Day";
      lastSeen = Date.parse(last_seen ?? "1970");
      const isDue = readings !== counted || Date.now() >= due.plotsAnyway;
      if (isDue && Date.now() >= due.plotsNotBefore) load(readings);
      if (Date.now() >= due.sensors) findSensors();
      draw();
    },
  };
}
