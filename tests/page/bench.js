// Times the API and the page on a large store. scripts/bench-http runs this.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fyber, launchBrowser, serve } from "./site.js";

const RUNS = 5;

const folder = mkdtempSync(join(tmpdir(), "fyber-bench-"));
fyber(folder, ["init"]);
const input = readFileSync(new URL("fill.sql", import.meta.url));
execFileSync("sqlite3", ["-bail", join(folder, "gateway/fyber.db")], { input });
const gateway = await serve(folder);

/** The gateway's user and system time, which Linux counts in hundredths of a second. */
function cpuMillis() {
  const fields = readFileSync(`/proc/${gateway.pid}/stat`, "utf8").split(" ");
  return 10 * (Number(fields[13]) + Number(fields[14]));
}

/**
 * @param {string} what
 * @param {() => Promise<unknown>} action
 * @param {() => Promise<unknown>} [prepare]
 */
async function measure(what, action, prepare = async () => {}) {
  const times = [];
  let cpu = 0;
  for (let run = 0; run < RUNS; run++) {
    await prepare();
    const [start, used] = [performance.now(), cpuMillis()];
    await action();
    times.push(Math.round(performance.now() - start));
    cpu += cpuMillis() - used;
  }
  times.sort((a, b) => a - b);
  console.log(JSON.stringify({ what, median_ms: times[RUNS >> 1], gateway_cpu_ms: cpu / RUNS }));
}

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
  "devices/unit-1/series",
]) {
  await measure(path, () => get(`api/v1/${path}`));
}

const browser = await launchBrowser();
const page = await browser.newPage();
for (const [hash, selector] of Object.entries({
  "": "tbody tr",
  "#device=unit-5000": ".line",
  "#device=unit-1": ".line",
})) {
  const load = async () => {
    await page.goto(gateway.url + hash, { waitUntil: "commit" });
    await page.waitForFunction((wanted) => document.querySelector(wanted) !== null, selector);
  };
  await measure(`page /${hash}`, load, () => page.goto("about:blank").then(outliveCache));
}
await browser.close();
await gateway.stop();
rmSync(folder, { recursive: true });
