// Times the API and the page on a large store. scripts/bench-http runs this.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fyber, launchBrowser, serve } from "./site.js";

const DEVICES = 10_000;
/** Rows of two readings: 40 for each device, and the rest of the million for one more. */
const ROWS = 40;
const LONG_ROWS = 500_000 - (DEVICES - 1) * ROWS;
const RUNS = 9;

/** @param {string} folder */
function fill(folder) {
  const now = Date.now();
  /** @type {(device: string, rows: number, step: number) => string[]} */
  const table = (device, rows, step) =>
    Array.from({ length: rows }, (_, n) => {
      const time = new Date(now - (rows - n) * step).toISOString();
      const wave = Math.sin(n / 900) + Math.sin(n * 1.7) / 10;
      return `${device},${time},${(21 + 3 * wave).toFixed(2)},${(45 - 9 * wave).toFixed(1)}`;
    });
  const short = Array.from({ length: DEVICES - 1 }, (_, n) => table(`unit-${n}`, ROWS, 600_000));
  const lines = ["device,time,temperature,humidity", short, table("long", LONG_ROWS, 800)].flat(2);
  writeFileSync(join(folder, "all.csv"), lines.join("\n"));
  fyber(folder, ["demo", "--replay", "all.csv", "--device-column", "device"]);
}

/**
 * @param {string} what
 * @param {() => Promise<unknown>} action
 * @param {() => Promise<unknown>} [prepare]
 */
async function measure(what, action, prepare = async () => {}) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await prepare();
    const start = performance.now();
    await action();
    times.push(Math.round(performance.now() - start));
  }
  times.sort((a, b) => a - b);
  console.log(JSON.stringify({ what, median_ms: times[RUNS >> 1], worst_ms: times.at(-1) }));
}

const given = process.argv[2];
const folder = given ?? mkdtempSync(join(tmpdir(), "fyber-bench-"));
if (!given) fill(folder);
const gateway = await serve(folder);
/** @param {string} path */
const get = async (path) => {
  const response = await fetch(gateway.url + path);
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response.text();
};
const { devices, readings } = JSON.parse(await get("api/v1/status"));
console.log(JSON.stringify({ devices, readings }));

const outliveCache = () => new Promise((resolve) => setTimeout(resolve, 1100));
await measure("metrics, not cached", () => get("metrics"), outliveCache);
for (const path of [
  "devices?search=unit-77&limit=50",
  "readings?limit=10000",
  "readings?name=absent",
  "devices/unit-5000/series",
  "devices/long/series",
]) {
  await measure(path, () => get(`api/v1/${path}`));
}

const browser = await launchBrowser();
const page = await browser.newPage();
for (const [hash, selector] of Object.entries({
  "": "tbody tr",
  "#device=unit-5000": ".line",
  "#device=long": ".line",
})) {
  const load = async () => {
    await page.goto(gateway.url + hash, { waitUntil: "commit" });
    await page.waitForFunction((wanted) => document.querySelector(wanted) !== null, selector);
  };
  await measure(`page /${hash}`, load, () => page.goto("about:blank").then(outliveCache));
}
await browser.close();
await gateway.stop();
if (!given) rmSync(folder, { recursive: true });
