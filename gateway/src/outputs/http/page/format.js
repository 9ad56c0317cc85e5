// Figures, times and states as people read them.

import { now } from "./api.js";
import { el, link, state } from "./dom.js";

const COUNT = new Intl.NumberFormat();
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
/** SenML's spellings that are not the usual ones. */
const UNITS = new Map([
  ["Cel", "°C"],
  ["Ohm", "Ω"],
  ["/100", "%"],
  ["count", ""],
]);

/** @param {number} number */
export function count(number) {
  return COUNT.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

/**
 * @param {number} seconds
 * @param {(number: number) => number} [round]
 */
export function duration(seconds, round = Math.floor) {
  if (seconds < 120) return `${round(seconds)} s`;
  if (seconds < 7200) return `${round(seconds / 60)} min`;
  if (seconds < 172_800) return `${round(seconds / 3600)} h`;
  return `${count(round(seconds / 86_400))} days`;
}

/**
 * A duration with nothing rounded away.
 * @param {number} seconds
 */
export function interval(seconds) {
  const parts = Object.entries({
    d: Math.floor(seconds / 86_400),
    h: Math.floor(seconds / 3600) % 24,
    min: Math.floor(seconds / 60) % 60,
    s: seconds % 60,
  });
  return parts.flatMap(([unit, number]) => (number > 0 ? `${number} ${unit}` : [])).join(" ");
}

/** @param {string} time */
export function within(time) {
  const millis = Date.parse(time);
  const text = millis > now() ? `in ${duration((millis - now()) / 1000, Math.round)}` : "now";
  return el("time", { datetime: time, title: moment(millis) }, text);
}

/** @param {number} millis */
export function moment(millis) {
  return MOMENT.format(millis);
}

/**
 * How long ago, with the date as a tooltip. A time in the future is shown as a date.
 * @param {?string} time
 */
export function ago(time) {
  if (time === null) return "never";
  const millis = Date.parse(time);
  const seconds = (now() - millis) / 1000;
  const past = seconds < 5 ? "just now" : `${duration(seconds)} ago`;
  const text = seconds < -10 ? moment(millis) : past;
  return el("time", { datetime: time, title: moment(millis) }, text);
}

/**
 * How long ago a device was seen, unless the clock has gone back since.
 * @param {import("./api.js").Device} device
 */
export function seen(device) {
  const ahead = (Date.parse(device.last_seen ?? "1970") - now()) / 1000;
  return ahead > 10 ? `unknown: ${duration(ahead)} ahead of the clock` : ago(device.last_seen);
}

/** @param {?string} senml */
export function unit(senml) {
  return UNITS.get(senml ?? "") ?? senml ?? "";
}

/**
 * A value exactly as it was sent, isolated so that its writing direction stays its own.
 * @param {{value: import("./api.js").Value, unit?: ?string}} reading
 */
export function value(reading) {
  const symbol = unit(reading.unit ?? null);
  const suffix = symbol ? el("span", { class: "unit" }, ` ${symbol}`) : null;
  return el("bdi", {}, `${reading.value}`, suffix);
}

/** @param {import("./api.js").Device} device */
export function health(device) {
  if (device.revoked) return state("Revoked", "idle");
  if (device.suspended) return state("Suspended", "idle");
  if (device.clone_warning) return state("Cloned?", "bad");
  if (!device.last_seen) return state("Never seen", "idle");
  return device.overdue ? state("Overdue", "warn") : state("OK", "good");
}

/**
 * Each leads to the devices that have it.
 * @param {Record<string, string>} all
 */
export function tags(all) {
  const texts = Object.entries(all).map(([key, value]) => `${key}=${value}`);
  return el("span", { class: "tags" }, ...texts.map((tag) => link({ tag }, tag)));
}
