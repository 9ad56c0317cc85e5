// One plot for each series: a line through the means, and a band over the extremes.

import { el, note, patch, svg } from "./dom.js";
import { ago, moment, unit, value } from "./format.js";

/**
 * @typedef {import("./api.js").Point} Point
 * @typedef {import("./api.js").Series} Series
 * @typedef {(value: number) => number} Scale From a value to a percentage of the plot.
 */

/** A pause this many times the usual one is drawn as a gap. */
const GAP_FACTOR = 5;
const DAY_MS = 86_400_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function plotPanel() {
  const node = el("div", { class: "plots" });
  /** @type {import("./api.js").SeriesList} */
  let list = { series: [], complete: true };
  /** @type {?{plot: number, percent: number}} */
  let pointer = null;

  function redraw() {
    const figures = list.series.map((series, index) =>
      figure(series, index, pointer?.plot === index ? pointer.percent : null),
    );
    const remark = list.complete ? "" : "Only the newest readings are drawn: there are too many.";
    const text = figures.length === 0 ? "No readings in this range." : remark;
    patch(node, ...figures, text ? note(text) : null);
  }

  /** @param {PointerEvent} event */
  function follow({ target, clientX }) {
    const canvas = target instanceof Element ? target.closest(".canvas") : null;
    if (!canvas && !pointer) return;
    const { left, width } = (canvas ?? node).getBoundingClientRect();
    const percent = (100 * (clientX - left)) / width;
    pointer = canvas && { plot: Number(canvas.getAttribute("data-plot")), percent };
    redraw();
  }
  node.addEventListener("pointerdown", follow);
  node.addEventListener("pointermove", follow);
  node.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && follow(event));

  return {
    node,
    redraw,
    /** @param {import("./api.js").SeriesList} newer */
    show(newer) {
      list = newer;
    },
  };
}

/**
 * @param {Series} series
 * @param {number} index
 * @param {?number} pointer
 */
function figure({ name, latest, points }, index, pointer) {
  const caption = el(
    "figcaption",
    {},
    el("bdi", { class: "name" }, name),
    el("span", { class: points.length > 0 ? "figure" : "text" }, value(latest)),
  );
  const age = el("p", { class: "note" }, ago(latest.time ?? latest.received));
  if (points.length === 0) return el("figure", { class: "card" }, caption, age);

  const times = points.map((point) => Date.parse(point.time));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const isSwitch = typeof latest.value === "boolean";
  const low = Math.min(...points.map((point) => point.min));
  const high = Math.max(...points.map((point) => point.max));
  const levels = isSwitch ? [Math.min(low, 0), Math.max(high, 1)] : roundLevels(low, high);
  const x = scale(first, last);
  const y = scale(levels.at(-1) ?? high, levels[0] ?? low);
  const marks = points.map((point) => ({ ...point, x: x(Date.parse(point.time)) }));
  const grid = levels.map((level) => ({
    y: `${y(level)}%`,
    label: isSwitch ? `${level > 0}` : brief(level),
  }));

  const canvas = svg(
    "svg",
    { class: "canvas", "data-plot": index, role: "img", "aria-label": `from ${low} to ${high}` },
    ...grid.map(({ y }) => svg("line", { x1: 0, x2: "100%", y1: y, y2: y })),
    // Stretched to any width without redrawing. The strokes keep their thickness.
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      ...runs(marks).flatMap((run) => trace(run, y, isSwitch)),
    ),
    ...grid.map(({ y, label }) => svg("text", { x: 0, y, dy: -4 }, label)),
  );
  const format = last - first < DAY_MS / 2 && Date.now() - last < DAY_MS / 2 ? CLOCK : DATE;
  const ends = [first, last].map((time) => el("span", {}, format.format(time)));
  if (pointer !== null) {
    const distance = (/** @type {{x: number}} */ mark) => Math.abs(mark.x - pointer);
    const nearest = marks.reduce((best, mark) => (distance(mark) < distance(best) ? mark : best));
    canvas.append(svg("circle", { cx: `${nearest.x}%`, cy: `${y(nearest.mean)}%`, r: 4 }));
    patch(age, describePoint(nearest, latest.unit));
  }
  return el(
    "figure",
    { class: "card" },
    caption,
    age,
    canvas,
    el("div", { class: "axis" }, ...ends),
  );
}

/**
 * Halved first, since the difference of two large values could overflow.
 * @param {number} start
 * @param {number} end
 * @returns {Scale}
 */
function scale(start, end) {
  const span = end / 2 - start / 2;
  return (value) => (span === 0 ? 50 : Math.round(1e4 * ((value / 2 - start / 2) / span)) / 100);
}

/**
 * A few round values that enclose `low` and `high`.
 * @param {number} low
 * @param {number} high
 */
function roundLevels(low, high) {
  const rough = (high - low) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [bottom, top] = [Math.floor(low / step), Math.ceil(high / step)];
  const isUsable = [bottom * step, top * step].every(Number.isFinite) && top - bottom <= 6;
  if (!isUsable || top === bottom) return low === high ? [low] : [low, high];
  return Array.from({ length: top - bottom + 1 }, (_, index) => (bottom + index) * step);
}

/**
 * Without the stray digits that arithmetic leaves.
 * @param {number} number
 * @param {number} [digits]
 */
function brief(number, digits = 12) {
  return `${Number(number.toPrecision(digits))}`;
}

/**
 * Splits `marks` where the device was silent, so that no line is drawn through an outage.
 * @template {{x: number}} Mark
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
 * @param {(Point & {x: number})[]} run
 * @param {Scale} y
 * @param {boolean} isSwitch
 */
function trace(run, y, isSwitch) {
  const steps = run.map(({ x, mean }, index) => {
    if (index === 0) return `M${x} ${y(mean)}h0`;
    return isSwitch ? `H${x}V${y(mean)}` : `L${x} ${y(mean)}`;
  });
  const top = run.map(({ x, max }) => `${x} ${y(max)}`);
  const bottom = run.map(({ x, min }) => `${x} ${y(min)}`).reverse();
  const isThinned = run.some((point) => point.count > 1);
  const isDot = run[0]?.x === run.at(-1)?.x;
  return [
    isThinned ? svg("path", { class: "band", d: `M${[...top, ...bottom].join("L")}Z` }) : null,
    svg("path", { class: isDot ? "line dot" : "line", d: steps.join("") }),
  ];
}

/**
 * @param {Point} point
 * @param {?string} senml
 */
function describePoint({ time, mean, min, max }, senml) {
  const amount = min === max ? `${min}` : `${min} to ${max}, mean ${brief(mean, 6)}`;
  return `${amount} ${unit(senml)} · ${moment(Date.parse(time))}`;
}
