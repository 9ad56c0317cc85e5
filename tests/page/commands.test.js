// Sending and cancelling commands, and who may.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { fyber, giveToken, openSite, serve, visit as visitUrl } from "./site.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const site = await openSite(
  ["pump", "sleeper", "valve"].map((it) => `${it},standard,1\n`).join(""),
);
const { folder, gateway, browser, token, run, visit } = site;
const withToken = { httpCredentials: { username: "", password: token } };

/** @type {(page: import("./site.js").Page, text: string) => Promise<void>} */
async function send(page, text) {
  await page.getByRole("textbox", { name: "Command" }).fill(text);
  await page.getByRole("button", { name: "Send" }).click();
}

/** @param {string} device */
function states(device) {
  const lines = run("command", "list", "--json", "--device", device).trim().split("\n");
  return Object.fromEntries(lines.map((it) => JSON.parse(it)).map((it) => [it.command, it.state]));
}

test("a command needs the token, and can be cancelled or run", () =>
  visit("#device=pump", {}, async (page) => {
    await send(page, "withdrawn");
    await giveToken(page, "wrong");
    await page.getByText("This token cannot do that.").waitFor();
    await giveToken(page, ` ${token} `);
    await page.getByRole("button", { name: "Cancel command" }).dblclick();
    await page.locator("#commands").getByText("cancelled").waitFor();
    assert.equal(await page.locator("main .warning").count(), 0);
    await send(page, MARKUP);
    await page.getByText("Pending: 1").waitFor();
    assert.deepEqual(JSON.parse(site.report("pump", [])), { command: MARKUP });
    await page.locator("#commands tr", { hasText: "done" }).getByText(MARKUP).waitFor();
    await page.getByText("Pending: 0").waitFor();
  }));

test("every pending command is shown, with its id and its expiry", () => {
  for (let number = 1; number <= 55; number++) run("send", "sleeper", `c${number}`);
  return visit("#device=sleeper", {}, async (page) => {
    await page.getByText("Pending: 55").waitFor();
    const oldest = page.locator("#pending tbody tr").first();
    assert.match((await oldest.textContent()) ?? "", /^#\d+ c1in 7 daysCancel$/);
    const buttons = page.getByRole("button", { name: "Cancel command" });
    assert.equal(await buttons.count(), 55);

    // In a list that is scrolled to its end, the last row must not go either.
    const last = (await buttons.nth(54).getAttribute("value")) ?? "";
    await buttons.nth(54).hover();
    const before = await buttons.nth(53).boundingBox();
    run("command", "cancel", last);
    await page.getByText("Pending: 54").waitFor();
    assert.deepEqual(await buttons.nth(53).boundingBox(), before);
  });
});

test("no change by somebody else moves a Cancel", () => {
  const [first] = ["first", "aimed at"].map((it) => JSON.parse(run("send", "--json", "valve", it)));
  return visit("#device=valve", {}, async (page) => {
    const cancel = page.locator("#pending tr", { hasText: "aimed at" }).getByRole("button");
    await cancel.hover();
    const before = await cancel.boundingBox();
    run("command", "cancel", `${first.id}`);
    run("send", "valve", "a later command, with a text that is long enough to wrap ".repeat(3));
    await page.locator("#pending").getByText("cancelled").waitFor();
    await page.locator("#pending").getByText("a later command").waitFor();
    assert.deepEqual(await cancel.boundingBox(), before);
    await page.mouse.down();
    await page.mouse.up();
    await giveToken(page, token);
    await page.getByText("Cancelled command").waitFor();
    assert.deepEqual(Object.values(states("valve")), ["cancelled", "cancelled", "waiting"]);
  });
});

test("a command whose answer is lost is not queued twice", () =>
  visit("#device=valve", {}, async (page) => {
    await page.route("**/commands", (route) => route.fetch().then(() => route.abort()), {
      times: 1,
    });
    await send(page, "once");
    await giveToken(page, token);
    await page.getByText("Look whether it was done").waitFor();
    await page.getByRole("button", { name: "Send" }).click();
    await page.getByText("Queued as command").waitFor();
    assert.equal(run("command", "list", "--json").split('"command":"once"').length, 2);
  }));

test("another site can neither read, send nor frame", async (context) => {
  const other = createServer((_, response) => response.end("<!doctype html>"));
  context.after(() => other.close());
  await once(other.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (other.address());
  const page = await browser.newPage(withToken);
  const commands = () => fyber(folder, ["command", "list", "--json"]);
  const before = commands();
  await page.goto(`http://127.0.0.1:${port}/`);
  const outcomes = await page.evaluate(async (url) => {
    const body = JSON.stringify({ device: "pump", command: "forged" });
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

test("a reader who declines to give a token stays signed in", async (context) => {
  const other = join(folder, "other");
  mkdirSync(other);
  fyber(other, ["init"]);
  fyber(other, ["device", "add", "pump", "--out", "pump.cred"]);
  writeFileSync(join(other, "gateway/fyber.toml"), "[http]\nrequire_token = true");
  const { url, stop } = await serve(other);
  context.after(stop);
  assert.equal((await fetch(url)).status, 401);
  /** @param {string} file */
  const signIn = (file) => {
    const password = readFileSync(join(other, "gateway", file), "utf8").trim();
    return { httpCredentials: { username: "me", password } };
  };
  await visitUrl(browser, `${url}#device=pump`, signIn("http-read.token"), async (page) => {
    await page.getByText("Live", { exact: true }).waitFor();
    // The browser forgets its password when a request that carried it gets this answer.
    /** @type {string[]} */
    const refused = [];
    page.on("response", (answer) => answer.status() === 401 && refused.push(answer.url()));
    await send(page, "stop");
    await page.getByRole("button", { name: "Not now" }).click();
    await page.getByText("Nothing was done.").waitFor();
    await page.waitForResponse("**/api/v1/status?");
    assert.deepEqual([refused, await page.locator("#link").textContent()], [[], "Live"]);

    const json = { code: "unauthorized", error: "this token is unknown or revoked" };
    await page.route("**/api/v1/**", (route) => route.fulfill({ status: 401, json }));
    await page.getByText("Signed out").waitFor();
  });
  await visitUrl(browser, `${url}#device=pump`, signIn("http.token"), async (page) => {
    await send(page, "stop");
    await page.getByText("Queued as command 1.").waitFor();
  });
});

test("a gateway that hangs is offline within five seconds of the page's clock", () =>
  visit("#", {}, async (page) => {
    await page.clock.pauseAt(Date.now() + 3_600_000);
    await page.reload();
    await page.getByText("Live", { exact: true }).waitFor();
    process.kill(gateway.pid ?? Number.NaN, "SIGSTOP");
    try {
      await page.clock.runFor(5000);
      // The clock stands still, so no later timer can bring this about.
      await page.getByText("Offline").waitFor();
    } finally {
      process.kill(gateway.pid ?? Number.NaN, "SIGCONT");
    }
  }));

test("a gateway that hangs or stops is reported where the user is looking", () =>
  visit("#device=sleeper", { viewport: { width: 700, height: 400 } }, async (page) => {
    await page.getByText("Pending: 54").waitFor();
    await page.locator("footer").scrollIntoViewIfNeeded();
    process.kill(gateway.pid ?? Number.NaN, "SIGSTOP");
    const alert = page.getByRole("alert").getByText("The gateway does not answer");
    try {
      await page.waitForEvent("requestfailed", (request) => request.url().endsWith("/health"));
      await alert.waitFor();
      for (const sign of [alert, page.getByText("Offline")]) {
        const { y = -1 } = (await sign.boundingBox()) ?? {};
        assert.ok(y >= 0 && y < 400);
      }
    } finally {
      process.kill(gateway.pid ?? Number.NaN, "SIGCONT");
    }
    await page.getByText("Live", { exact: true }).waitFor();
    await page.goto(`${gateway.url}#device=nobody`);
    await page.getByRole("alert").getByText('no device is named "nobody"').waitFor();
    await gateway.stop();
    await alert.waitFor();
  }));
