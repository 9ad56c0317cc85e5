// The fleet's figures, its list of devices and its events.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openSite, overflowing, PHONE } from "./site.js";

const NAME = "Kühl #3 & 'co'";
const spares = Array.from({ length: 60 }, (_, n) => `spare-${n + 10},constrained,0${n % 2}\n`);
const others = ["Café", "O'Brien", "stolen"].map((name) => `${name},standard,02\n`);
const { run, report, visit } = await openSite(
  `${NAME},high,02\n${[...spares, ...others].join("")}`,
);
report(NAME, [{ name: "level", value: 1 }], ["--firmware", "frost 1.2"]);
run("device", "revoke", "stolen");

test("the fleet is counted, paged, filtered and searched", () =>
  visit("", {}, async (page) => {
    await page.getByText("1–50 of 63").waitFor();
    await page.getByRole("button", { name: "Next" }).click();
    await page.getByText("51–63 of 63").waitFor();
    await page.getByRole("button", { name: "Never seen 62" }).click();
    await page.getByText("1–50 of 62").waitFor();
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
  }));

test("every count opens a list of that many", () =>
  visit("", {}, async (page) => {
    for (const [label, total] of Object.entries({
      standard: 2,
      Revoked: 1,
      "frost 1.2": 1,
      OK: 1,
    })) {
      await page.getByRole("button", { name: `${label} ${total}`, exact: true }).click();
      await page.getByText(`1–${total} of ${total}`).waitFor();
      await page.getByRole("button", { name: "Clear filters" }).click();
      await page.getByText("1–50 of 63").waitFor();
    }
  }));

test("a search forgives accents and apostrophes, and finds the revoked too", () =>
  visit("", {}, async (page) => {
    for (const [text, name] of Object.entries({ cafe: "Café", "o’b": "O'Brien", stol: "stolen" })) {
      await page.getByRole("searchbox").fill(text);
      await page.getByText("1–1 of 1").waitFor();
      await page.getByRole("link", { name }).waitFor();
    }
  }));

test("tags filter, and the way back keeps the filter and the page", () =>
  visit("", {}, async (page) => {
    await page.getByLabel("Filter by tag").selectOption("site=01");
    await page.getByText("1–30 of 30").waitFor();
    await page.getByRole("button", { name: "tag: site=01 ×" }).click();
    await page.getByRole("button", { name: "constrained 60" }).click();
    await page.getByText("1–50 of 60").waitFor();
    await page.getByRole("button", { name: "Next" }).click();
    const back = [() => page.goBack(), () => page.getByRole("link", { name: "← Fleet" }).click()];
    for (const goBack of back) {
      await page.getByRole("link", { name: "spare-69" }).click();
      await page.getByRole("link", { name: "site=01" }).waitFor();
      await goBack();
      await page.getByText("51–60 of 60").waitFor();
    }
    await page.reload();
    await page.getByText("51–60 of 60").waitFor();
  }));

test("the pending commands lead to their devices", () =>
  visit("", {}, async (page) => {
    run("send", "spare-33", "open");
    await page.getByRole("button", { name: "pending", exact: true }).click();
    await page.getByText("1–1 of 1").waitFor();
    await page.locator("tr", { hasText: "spare-33" }).getByText("1 pending").waitFor();
  }));

test("on a phone, a filter brings its list into view, and nothing is too wide", () =>
  visit("", PHONE, async (page) => {
    await page.getByRole("button", { name: "standard 2" }).click();
    await page.getByText("1–2 of 2").waitFor();
    await page.waitForFunction(() => {
      const bottom = document.querySelector("#devices tbody tr")?.getBoundingClientRect().bottom;
      return bottom !== undefined && bottom > 0 && bottom < innerHeight;
    });
    assert.deepEqual(await overflowing(page), []);
    await page.getByRole("link", { name: "Events" }).click();
    await page.locator("#events tr").first().waitFor();
    assert.deepEqual(await overflowing(page), []);
  }));

test("the fleet's events are paged and filtered", () =>
  visit("#view=events", {}, async (page) => {
    await page
      .locator("tr", { hasText: "revoked" })
      .getByRole("link", { name: "stolen" })
      .waitFor();
    await page.getByRole("button", { name: "Older" }).click();
    await page.getByText("revoked", { exact: true }).waitFor({ state: "detached" });
    await page.getByRole("button", { name: "Only problems" }).click();
    await page.getByText("No events.").waitFor();
  }));

test("a page whose devices have ceased to match gives way to the one before", () =>
  visit("#health=never_seen", {}, async (page) => {
    await page.getByRole("button", { name: "Next" }).click();
    await page.getByText("51–62 of 62").waitFor();
    run("device", "suspend", "spare-10", "spare-11");
    await page.getByText("49–60 of 60").waitFor();
    run("device", "suspend", ...Array.from({ length: 12 }, (_, n) => `spare-${n + 58}`));
    await page.getByText("1–48 of 48").waitFor();
  }));
