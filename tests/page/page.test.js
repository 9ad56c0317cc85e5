// The status page in headless Chromium. scripts/test-http runs this.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { fyber, launchBrowser, PATIENCE_MS, serve } from "./site.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const NAME = "Kühl #3 & 'co'";
const PHONE = { viewport: { width: 360, height: 740 } };

const folder = mkdtempSync(join(tmpdir(), "fyber-page-"));
const spares = Array.from({ length: 60 }, (_, n) => `spare-${n + 10},constrained\n`);
writeFileSync(join(folder, "fleet.csv"), `name,class\n${NAME},high\n${spares.join("")}`);
fyber(folder, ["init"]);
fyber(folder, ["device", "import", "fleet.csv", "--out", "."]);
const gateway = await serve(folder);
const browser = await launchBrowser();
const token = readFileSync(join(folder, "gateway/http.token"), "utf8").trim();
const withToken = { httpCredentials: { username: "", password: token } };
after(async () => {
  await browser.close();
  await gateway.stop();
  rmSync(folder, { recursive: true });
});

/**
 * Runs the node until it has sent `lines` and run its commands.
 * @param {string[]} lines
 */
function report(...lines) {
  const args = ["node", "--credential", `${NAME}.cred`, "--gateway", gateway.udp];
  return fyber(folder, args, lines.join("\n"));
}

report(
  ...[20.5, 22, 21.25].map((value, n) => {
    const time = new Date(Date.now() - (3 - n) * 60_000).toISOString();
    return JSON.stringify({ name: "temperature", value, unit: "Cel", time });
  }),
  JSON.stringify({ name: "<i>note</i>", value: MARKUP, unit: "<u>" }),
  JSON.stringify({ name: "long", value: "w".repeat(256) }),
  '{"name": "counter", "value": 9007199254740993}',
  '{"name": "door", "value": true}',
  '{"name": "extreme", "value": -1.7e308}',
  '{"name": "extreme", "value": 1.7e308}',
);

/**
 * Opens the page, runs `use`, and fails on any script error, violation of the page's policy or
 * request that leaves the gateway.
 * @param {string} hash
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: import("playwright-core").Page) => Promise<void>} use
 */
async function visit(hash, options, use) {
  const page = await browser.newPage({ locale: "en-US", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (sent) => sent.url().startsWith(gateway.url) || faults.push(sent.url()));
  page.on("console", (line) => /^Failed to load/.test(line.text()) || faults.push(line.text()));
  await page.goto(gateway.url + hash);
  await use(page);
  await page.close();
  assert.deepEqual(faults, []);
}

const DEVICE = `#${new URLSearchParams({ device: NAME })}`;

test("the fleet is counted, paged, filtered and searched", () =>
  visit("", {}, async (page) => {
    await page.getByText("1–50 of 61").waitFor();
    await page.getByRole("button", { name: "Next" }).click();
    await page.getByText("51–61 of 61").waitFor();
    await page.getByRole("button", { name: "Never seen 60" }).click();
    await page.getByText("1–50 of 60").waitFor();
    await page.getByRole("searchbox").fill("ARE-6");
    await page.getByText("1–10 of 10").waitFor();
    await page.reload();
    await page.getByText("1–10 of 10").waitFor();
    await page.getByRole("button", { name: "Clear filters" }).click();
    await page.getByRole("button", { name: "fyber864+x25519 1" }).click();
    await page.getByText("1–1 of 1").waitFor();
    await page.getByRole("link", { name: NAME }).click();
    await page.getByRole("heading", { name: NAME }).waitFor();
    await page.locator("#history").getByText("full", { exact: true }).waitFor();
  }));

test("a device that was seen ahead of the clock has no age", () =>
  visit("", {}, async (page) => {
    await page.route("**/api/v1/devices**", async (route) => {
      const response = await route.fetch();
      const body = (await response.text()).replace(/"last_seen":"\d+/, '"last_seen":"2400');
      await route.fulfill({ response, body });
    });
    const unknown = page.getByText(/^unknown: [\d,]+ days ahead of the clock$/);
    await unknown.waitFor();
    await page.getByRole("link", { name: NAME }).click();
    await page.getByRole("heading", { name: NAME }).waitFor();
    await unknown.waitFor();
    await page.unrouteAll({ behavior: "ignoreErrors" });
  }));

test("markup stays text, and numbers keep their digits", () =>
  visit(DEVICE, {}, async (page) => {
    await page.locator("figure", { hasText: MARKUP }).getByText("<i>note</i>").waitFor();
    await page.locator("#recent").getByText(`${MARKUP} <u>`).waitFor();
    await page.locator("#recent").getByText("9007199254740993").waitFor();
    assert.equal(await page.locator("main :is(img, b, i, u)").count(), 0);
    assert.equal(await page.title(), `${NAME} · Fyber`);
    const write = () => document.body.insertAdjacentHTML("beforeend", "<b></b>");
    const other = await browser.newPage();
    await other.goto(gateway.url);
    await assert.rejects(other.evaluate(write), /TrustedHTML/);
    await other.close();
  }));

test("a plot follows new readings, and leaves the form alone", () =>
  visit(DEVICE, {}, async (page) => {
    const plot = page.locator("figure", { hasText: "temperature" });
    const corners = async () => (await plot.locator(".line").getAttribute("d"))?.split("L").length;
    await plot.getByText("21.25 °C").waitFor();
    assert.equal(await corners(), 3);
    await page.getByRole("textbox").fill("half typed");
    report('{"name": "temperature", "value": 45.93, "unit": "Cel"}');
    await plot.getByText("45.93 °C").waitFor();
    assert.equal(await corners(), 4);
    assert.equal(await page.locator("input:focus").inputValue(), "half typed");
    await plot.locator(".canvas").hover({ position: { x: 1, y: 50 } });
    await plot.getByText("20.5 °C ·").waitFor();

    report('{"name": "temperature", "value": 3, "unit": "Cel", "time": "2020-01-01T00:00:00Z"}');
    await page.getByRole("button", { name: "All" }).click();
    await plot.getByText("2020").first().waitFor();
    await page.getByRole("button", { name: "Hour" }).click();
    await plot.getByText("2020").first().waitFor({ state: "detached" });
    assert.equal(await corners(), 4);
  }));

test("a command needs the token, and can be cancelled or run", async () => {
  /** @type {(page: import("playwright-core").Page, text: string) => Promise<void>} */
  const send = async (page, text) => {
    await page.getByRole("textbox").fill(text);
    await page.getByRole("button", { name: "Send" }).click();
  };
  await visit(DEVICE, { httpCredentials: { username: "", password: "wrong" } }, async (page) => {
    await send(page, "refused");
    await page.getByText("or the one in http.token").waitFor();
  });
  await visit(DEVICE, withToken, async (page) => {
    await send(page, "withdrawn");
    await page.getByRole("button", { name: "Cancel" }).click();
    await page.getByText("cancelled", { exact: true }).waitFor();
    await send(page, MARKUP);
    await page.getByText("waiting", { exact: true }).waitFor();
    assert.deepEqual(JSON.parse(report()), { command: MARKUP });
    await page.locator("tr", { hasText: "done" }).getByText(MARKUP).waitFor();
  });
});

test("nothing is wider than a phone", async () => {
  for (const hash of ["", DEVICE]) {
    await visit(hash, PHONE, async (page) => {
      await page.getByText("Live", { exact: true }).waitFor();
      const overflowing = () =>
        [...document.querySelectorAll("html, .card, .scrolls")]
          .filter((box) => box.scrollWidth > box.clientWidth)
          .map((box) => box.textContent);
      assert.deepEqual(await page.evaluate(overflowing), []);
    });
  }
});

test("another site can neither read, send nor frame", async (context) => {
  const site = createServer((_, response) => response.end("<!doctype html>"));
  context.after(() => site.close());
  await once(site.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (site.address());
  const page = await browser.newPage(withToken);
  const commands = () => fyber(folder, ["command", "list", "--json"]);
  const before = commands();
  await page.goto(`http://127.0.0.1:${port}/`);
  const outcomes = await page.evaluate(async (url) => {
    const body = JSON.stringify({ device: "spare-10", command: "forged" });
    /** @type {RequestInit} */
    const post = { method: "POST", body, credentials: "include" };
    const frame = Object.assign(document.createElement("iframe"), { src: url });
    await new Promise((loaded) =>
      document.body.appendChild(frame).addEventListener("load", loaded),
    );
    const attempts = await Promise.allSettled([
      fetch(`${url}api/v1/readings`),
      fetch(`${url}api/v1/commands`, { ...post, mode: "no-cors" }),
      fetch(`${url}api/v1/commands`, { ...post, headers: { "content-type": "application/json" } }),
    ]);
    return attempts.map((attempt) => attempt.status);
  }, gateway.url);
  assert.deepEqual(outcomes, ["rejected", "rejected", "rejected"]);
  assert.equal(page.frames()[1]?.url(), "chrome-error://chromewebdata/");
  assert.equal(commands(), before);
  await page.close();
});

test("where reading needs a token, the browser's password opens the page", async () => {
  const other = join(folder, "other");
  mkdirSync(other);
  fyber(other, ["init"]);
  writeFileSync(join(other, "gateway/fyber.toml"), "[http]\nrequire_token = true");
  const { url, stop } = await serve(other);
  const password = readFileSync(join(other, "gateway/http-read.token"), "utf8").trim();
  const page = await browser.newPage({ httpCredentials: { username: "me", password } });
  try {
    assert.equal((await fetch(url)).status, 401);
    await page.goto(url);
    await page.getByText("No devices yet").waitFor({ timeout: PATIENCE_MS });
  } finally {
    await page.close();
    await stop();
  }
});

test("an unknown device and a stopped gateway are reported", () =>
  visit("#device=nobody", {}, async (page) => {
    await page.getByRole("alert").getByText('no device is named "nobody"').waitFor();
    await gateway.stop();
    await page.getByRole("alert").getByText("The gateway does not answer").waitFor();
  }));
