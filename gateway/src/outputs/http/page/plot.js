// One sensor's card: its latest value, a line through the means, and a band over the extremes.

import { brief, scale, verticalAxis } from "./axis.js";
import { el, note, patch, svg } from "./dom.js";
import { ago, moment, unit, value } from "./format.js";

/**
 * @typedef {import("./api.js").Point} Point
 * @typedef {import("./api.js").Reading} Reading
 * @typedef {Point & {x: number, y: number, top: number, bottom: number}} Mark
 *
 * @typedef {object} Sensor
 * @property {string} key
 * @property {?import("./api.js").Series} series Its readings in the range, if it has any.
 * @property {Reading} latest
 * @property {Reading} [future] One of its readings that is dated in the future.
 * @property {{since: number, until: number, lastSeen: number}} span
 * @property {?number} percent Where the pointer is.
 */

/** A pause this many times the usual one is drawn as a gap. */
const GAP_FACTOR = 5;
const DAY_MS = 86_400_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "long" });

/** @param {Sensor} sensor */
export function figure({ key, series, latest, future, span, percent }) {
  const caption = el(
    "figcaption",
    {},
    el("bdi", { class: "name" }, latest.name),
    el("span", { class: typeof latest.value === "string" ? "text" : "figure" }, value(latest)),
  );
  const age = el("p", { class: "note" }, ago(latest.time ?? latest.received));
  const attributes = { value: key, class: "small", "aria-label": `${latest.name} as CSV` };
  const download = series ? el("button", attributes, "CSV") : note("None in this range");
  const card = el("figure", { class: "card" }, caption, el("div", { class: "bar" }, age, download));
  const points = series?.points ?? [];
  const date = future?.time && moment(Date.parse(future.time));
  const remarks = date ? [note(`A reading dated ${date} is in the future, and is not drawn.`)] : [];
  if (points.length === 0) {
    card.append(...remarks);
    return card;
  }

  const isSwitch = points.every(({ low, high }) => [low, high].every(isBoolean));
  const times = points.map((point) => Date.parse(point.time));
  // A state holds for as long as its device is heard from.
  const heldUntil = isSwitch ? Math.min(span.lastSeen, span.until) : 0;
  const [first, last] = [Math.min(...times), Math.max(...times, heldUntil)];
  const x = scale(first, last);
  const { y, grid } = verticalAxis(points);
  /** @type {Mark[]} */
  const marks = points.map((point) => {
    const [top, bottom] = [y(point.high), y(point.low)];
    const middle = Math.min(Math.max(y(point.mean), top), bottom);
    return {
      ...point,
      x: x(Date.parse(point.time)),
      y: isSwitch ? y(point.last) : middle,
      top,
      bottom,
    };
  });

  const canvas = svg(
    "svg",
    { class: "canvas", "data-key": key, role: "img", "aria-label": `A plot of ${latest.name}` },
    ...grid.map(({ y }) => svg("line", { x1: 0, x2: "100%", y1: `${y}%`, y2: `${y}%` })),
    // Stretched to any width without redrawing. The strokes keep their thickness.
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      ...(isSwitch ? trace(marks, x(last)) : runs(marks).flatMap((run) => trace(run, null))),
    ),
    ...grid.map(({ y, label }) => svg("text", { x: 0, y: `${y}%`, dy: -4 }, label)),
  );
  if (percent !== null) {
    const distance = (/** @type {Mark} */ mark) => Math.abs(mark.x - percent);
    const nearest = marks.reduce((best, mark) => (distance(mark) < distance(best) ? mark : best));
    const mark = (isSwitch && marks.findLast((it) => it.x <= percent)) || nearest;
    canvas.append(svg("circle", { cx: `${mark.x}%`, cy: `${mark.y}%`, r: 4 }));
    // Well after a change, only the state that it left matters.
    const isHeld = isSwitch && percent - mark.x > 1;
    const point = isHeld ? { ...mark, low: mark.last, high: mark.last } : mark;
    patch(age, describePoint(point, latest.unit));
  }
  const isToday = span.until - first < DAY_MS / 2;
  const ends = [first, last].map((time) => el("span", {}, (isToday ? CLOCK.format : moment)(time)));
  card.append(canvas, el("div", { class: "axis" }, ...ends), ...remarks);
  return card;
}

/** @param {unknown} value */
function isBoolean(value) {
  return typeof value === "boolean";
}

/**
 * Splits `marks` where the device was silent, so that no line is drawn through an outage.
 * @param {Mark[]} marks
 */
function runs(marks) {
  const pauses = marks.map((mark, index) => mark.x - (marks[index - 1] ?? mark).x);
  const usual = pauses.toSorted((a, b) => a - b)[Math.floor(pauses.length * 0.75)] ?? 0;
  /** @type {Mark[][]} */
  const all = [[]];
  for (const [index, mark] of marks.entries()) {
    if ((pauses[index] ?? 0) > Math.max(1, GAP_FACTOR * usual)) all.push([]);
    all.at(-1)?.push(mark);
  }
  return all;
}

/**
 * @param {Mark[]} run
 * @param {?number} heldUntil For a switch, which is drawn in steps.
 */
function trace(run, heldUntil) {
  const steps = run.map(({ x, y, top, bottom }, index) => {
    const start = index === 0 ? `M${x} ${y}h0` : "";
    if (heldUntil === null) return start || `L${x} ${y}`;
    return `${start}H${x}V${top}V${bottom}V${y}`;
  });
  if (heldUntil !== null) steps.push(`H${heldUntil}`);
  const top = run.map(({ x, top }) => `${x} ${top}`);
  const bottom = run.map(({ x, bottom }) => `${x} ${bottom}`).reverse();
  const isThinned = heldUntil === null && run.some((point) => point.count > 1);
  const isDot = run[0]?.x === (heldUntil ?? run.at(-1)?.x);
  return [
    isThinned ? svg("path", { class: "band", d: `M${[...top, ...bottom].join("L")}Z` }) : null,
    svg("path", { class: isDot ? "line dot" : "line", d: steps.join("") }),
  ];
}

/**
 * @param {Point} point
 * @param {?string} senml
 */
function describePoint({ time, mean, low, high }, senml) {
  let amount = low === high ? `${low}` : `${low} to ${high}`;
  // The mean of switches or of large integers would say nothing, or something false.
  if (low !== high && typeof low === "number" && typeof high === "number") {
    amount += `, mean ${brief(mean, high / 1000 - low / 1000)}`;
  }
  return `${[amount, unit(senml)].join(" ").trim()} · ${moment(Date.parse(time))}`;
}
