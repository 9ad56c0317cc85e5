// One sensor's readings as a file, with the columns of `fyber readings --csv`.

import { get, Refusal } from "./api.js";
import { el } from "./dom.js";
import { count, counted } from "./format.js";

/** @typedef {import("./api.js").Reading} Reading */

/** About as many rows as a spreadsheet holds. */
const MOST = 1_000_000;
/** Where a spreadsheet would start a formula, also one that expects another separator. */
const FORMULA = /((?:^|[;\t\r\n])[\s"]*)([=+\-@＝＋－＠])/gu;
const CONTROL = /[^\P{Cc}\t\r\n]/gu;

/** @param {import("./api.js").Value | null} value */
function cell(value) {
  if (typeof value !== "string") return `${value ?? ""}`;
  const spell = (/** @type {string} */ char) => `\\u{${char.charCodeAt(0).toString(16)}}`;
  const inert = value.replace(FORMULA, "$1'$2").replace(CONTROL, spell);
  return /[",\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/**
 * @param {Reading} like One of the sensor's readings.
 * @param {{since: string, until: string}} span
 * @param {AbortSignal} signal
 */
export async function saveReadings({ device, name, unit }, span, signal) {
  // Without the mark, Excel does not take the file for UTF-8.
  const lines = ["\ufeffdevice,name,value,unit,time\n"];
  /** @type {{readings: Reading[], cursor: number, more: boolean}} */
  let page = { readings: [], cursor: 0, more: true };
  while (page.more) {
    const query = { device, name, ...span, limit: "10000", after: `${page.cursor}` };
    page = await get("readings", signal, query);
    for (const { value, digits, time } of page.readings.filter(
      (reading) => reading.unit === unit,
    )) {
      const cells = [cell(device), cell(name), digits ?? cell(value), cell(unit), cell(time)];
      lines.push(`${cells.join(",")}\n`);
    }
    if (lines.length - 1 > MOST) {
      const advice = "choose a shorter range, or use `fyber readings --csv`";
      throw new Refusal(`There are over ${count(MOST)} readings; ${advice}.`, 413);
    }
  }
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  el("a", { href, download: `${device} ${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return `Saved ${counted(lines.length - 1, "reading")}.`;
}
