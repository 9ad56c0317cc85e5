// A real gateway, real nodes and Chromium, for the tests and the benchmark.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

/**
 * @typedef {import("playwright-core").Page} Page
 * @typedef {import("playwright-core").BrowserContextOptions} Options
 * @typedef {(page: Page) => Promise<void>} Use
 */

/** Only a failing test waits this long. */
export const PATIENCE_MS = Number(process.env.FYBER_PATIENCE_MS ?? 90_000);
export const PHONE = { viewport: { width: 320, height: 640 } };

const FYBER = process.env.FYBER ?? "fyber";

/**
 * Runs `fyber` in `folder` to its end.
 * @param {string} folder
 * @param {string[]} args
 * @param {string} [input]
 */
export function fyber(folder, args, input = "") {
  const dir = ["--dir", join(folder, "gateway")];
  return execFileSync(FYBER, [...dir, ...args], { cwd: folder, input, stdio: "pipe" }).toString();
}

/**
 * Starts `fyber` with its status page, and returns once its log matches `ready`.
 * @param {string[]} args
 * @param {RegExp} ready What its group captures is returned as `found`.
 */
async function start(args, ready) {
  const child = spawn(FYBER, [...args, "--http", "127.0.0.1:0"]);
  const exited = once(child, "exit");
  const stop = () => {
    child.kill("SIGINT");
    return exited;
  };
  process.on("exit", stop);
  let log = "";
  /** @type {string} */
  const found = await new Promise((resolve, reject) => {
    child.stderr.on("data", (text) => {
      log += text;
      const captured = ready.exec(log)?.[1];
      if (captured) resolve(captured);
    });
    exited.then(() => reject(new Error(log)), reject);
  });
  return { found, url: /http:\S+/.exec(log)?.[0] ?? "", pid: child.pid, stop };
}

/**
 * Serves the gateway in `folder` on free loopback ports.
 * @param {string} folder
 */
export async function serve(folder) {
  const args = ["serve", "--dir", join(folder, "gateway"), "--listen", "127.0.0.1:0"];
  const { found: udp, ...gateway } = await start(args, /listening on (\S+)\n/);
  return { udp, ...gateway };
}

export async function startDemo() {
  const { found: tokenFile, ...demo } = await start(["demo"], /the token in (.+)\.\n/);
  return { tokenFile, ...demo };
}

export function launchBrowser() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? found;
  if (!executablePath) throw new Error("install chromium, or set CHROMIUM to its path");
  // No name but loopback's resolves, so the browser cannot call home.
  const offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost";
  return chromium.launch({ executablePath, args: [offline, "--disable-gpu", "--disable-quic"] });
}

/**
 * A gateway of its own for one file of tests, with a browser.
 * @param {string} roster The devices, as CSV with the columns name, class and site.
 */
export async function openSite(roster) {
  const folder = mkdtempSync(join(tmpdir(), "fyber-page-"));
  writeFileSync(join(folder, "fleet.csv"), `name,class,site\n${roster}`);
  fyber(folder, ["init"]);
  fyber(folder, ["device", "import", "fleet.csv", "--out", ".", "--tag-column", "site"]);
  const [gateway, browser] = await Promise.all([serve(folder), launchBrowser()]);
  after(async () => {
    await browser.close();
    await gateway.stop();
    rmSync(folder, { recursive: true });
  });
  return {
    folder,
    gateway,
    browser,
    token: readFileSync(join(folder, "gateway/http.token"), "utf8").trim(),
    /** @param {string[]} args */
    run: (...args) => fyber(folder, args),
    /**
     * Runs a node until it has sent `lines` and run its commands.
     * @param {string} name
     * @param {(string | object)[]} lines
     * @param {string[]} [options]
     */
    report(name, lines, options = []) {
      const args = ["node", "--credential", `${name}.cred`, "--gateway", gateway.udp, ...options];
      const texts = lines.map((line) => (typeof line === "string" ? line : JSON.stringify(line)));
      return fyber(folder, args, texts.join("\n"));
    },
    /** @type {(hash: string, options: Options, use: Use) => Promise<void>} */
    visit: (hash, options, use) => visit(browser, gateway.url + hash, options, use),
  };
}

/**
 * Opens the page, runs `use`, and fails on any script error, violation of the page's policy or
 * request that leaves the gateway.
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 * @param {Options} options
 * @param {Use} use
 */
export async function visit(browser, url, options, use) {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "UTC", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  const isOurs = (/** @type {string} */ other) => new URL(other).origin === new URL(url).origin;
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (sent) => isOurs(sent.url()) || faults.push(sent.url()));
  page.on("console", (line) => /^Failed to load/.test(line.text()) || faults.push(line.text()));
  try {
    await page.goto(url);
    await use(page);
  } finally {
    await page.unrouteAll({ behavior: "ignoreErrors" });
    await page.close();
  }
  assert.deepEqual(faults, []);
}

/**
 * Answers the page's question for a token.
 * @param {Page} page
 * @param {string} token
 */
export async function giveToken(page, token) {
  await page.getByLabel("Token", { exact: true }).fill(token);
  await page.getByRole("button", { name: "Use token" }).click();
}

/**
 * The text of whatever scrolls sideways.
 * @param {Page} page
 */
export function overflowing(page) {
  return page.evaluate(() =>
    [...document.querySelectorAll("html, header, .card, .scrolls")]
      .filter((box) => box.scrollWidth > box.clientWidth)
      .map((box) => box.textContent),
  );
}

/** @param {number} hours */
export function hoursAgo(hours) {
  return new Date(Date.now() - hours * 3_600_000).toISOString();
}
