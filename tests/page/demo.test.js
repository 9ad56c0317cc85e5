// The demonstration, which has all that the page can show, a rollout included.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import {
  giveToken,
  launchBrowser,
  overflowing,
  PATIENCE_MS,
  PHONE,
  startDemo,
  visit,
} from "./site.js";

const [demo, browser] = await Promise.all([startDemo(), launchBrowser()]);
after(() => Promise.all([browser.close(), demo.stop()]));

test("a rollout is paused only after a question that says for how many", () =>
  visit(browser, demo.url, {}, async (page) => {
    await page.getByRole("link", { name: "Details" }).click();
    await page.getByRole("heading", { name: "Firmware fyber demo 1.1 for 12 devices" }).waitFor();
    const dialog = page.getByRole("dialog");
    await page.getByRole("button", { name: "Pause" }).dblclick();
    await dialog.getByText(/back from \d+ devices?\./).waitFor();
    await dialog.getByRole("button", { name: "Not now" }).click();
    await page.getByText("running", { exact: true }).waitFor();

    await page.getByRole("button", { name: "Pause" }).click();
    await dialog.getByRole("button", { name: "Pause" }).click();
    await giveToken(page, readFileSync(demo.tokenFile.replace("demo.token", "http.token"), "utf8"));
    await page.getByText("This token cannot do that.").waitFor();
    await giveToken(page, readFileSync(demo.tokenFile, "utf8"));
    await page.getByText("paused", { exact: true }).waitFor();
    await page.getByRole("button", { name: "Resume" }).click();
    await dialog.getByRole("button", { name: "Resume" }).click();
    await page.getByText("running", { exact: true }).waitFor();
  }));

test("its failures name their devices, and those show why", () =>
  visit(browser, `${demo.url}#view=rollouts`, PHONE, async (page) => {
    // The devices update one at a time.
    page.setDefaultTimeout(3 * PATIENCE_MS);
    await page.getByText(/\d+ installed/).waitFor();
    await page
      .locator("tr", { hasText: "signature" })
      .getByRole("link", { name: "room-02" })
      .waitFor();
    assert.deepEqual(await overflowing(page), []);
    await page.getByRole("link", { name: "room-01" }).click();
    await page.locator("dd").getByText("watchdog").waitFor();
    await page.locator("#events").getByText("update reverted").waitFor();
    await page.locator("#settings tr", { hasText: "led" }).last().getByText("applied").waitFor();
    await page.locator("#settings tr", { hasText: "fan" }).getByText("knows only `led`").waitFor();
    assert.deepEqual(await overflowing(page), []);
  }));
