// A device's plots, facts and settings.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { hoursAgo, openSite, overflowing, PHONE } from "./site.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>bold</b>`;
const NAME = "Kühl #3 & 'co'";
const DEVICE = `#${new URLSearchParams({ device: NAME })}`;
const site = await openSite(`${NAME},high,02\nbusy,constrained,02\n`);
const { visit, browser, gateway, run } = site;
/** @param {(string | object)[]} lines */
const report = (...lines) => site.report(NAME, lines, ["--interval", "10000"]);
/** @type {(name: string, values: (number | string | boolean)[], hours?: number[]) => string[]} */
const series = (name, values, hours = [0.4, 0.3, 0.2, 0.1]) =>
  values.map(
    (value, at) => `{"name":"${name}","value":${value},"time":"${hoursAgo(hours[at] ?? 0)}"}`,
  );

report(
  ...series("temperature", [20.5, "22.0", 21.25]).map((it) => it.replace("}", ',"unit":"Cel"}')),
  ...series("counter", ["9007199254740993", "9007199254740995", "9007199254740997"]),
  ...series("stamp", [1706711400251, 1706711400252, 1706711400254]),
  ...series("fine", [1000000.0000001, 1000000.0000004]),
  ...series("door", [false, true, false, true, false], [22.4, 22.3, 22.2, 22.1, 0.1]),
  ...series("battery", [3.1], [48]),
  ...series("pressure", [990, 991]),
  { name: "pressure", value: 666, time: "2036-01-01T00:00:00Z" },
  ...series("wind", [5], [2]),
  { name: "wind", value: 666, time: "2036-01-01T00:00:00Z" },
  ...series("extreme", ["-1.7e308", "1.7e308"]),
  { name: "formula", value: '=1+1;@x,"y"', time: hoursAgo(0.1) },
  { name: "<i>note</i>", value: MARKUP, unit: "<u>" },
  { name: "long", value: "w".repeat(256) },
  '{"name": "large", "value": 9007199254740993}',
);

/** @type {(page: import("./site.js").Page, name: string) => import("playwright-core").Locator} */
const cardOf = (page, name) =>
  page.locator("figure", { has: page.locator(".name").getByText(name, { exact: true }) });

/**
 * @param {import("playwright-core").Locator} card
 * @param {number} share Of the plot's width.
 */
async function pointAt(card, share) {
  // The cards of quiet sensors come last, and move the others.
  await cardOf(card.page(), "battery").waitFor();
  const { width = 0 } = (await card.locator(".canvas").boundingBox()) ?? {};
  await card.locator(".canvas").hover({ position: { x: 1 + share * (width - 2), y: 50 } });
}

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
    await page.getByRole("button", { name: "All", exact: true }).click();
    await plot.getByText("2020").first().waitFor();
    await page.getByRole("button", { name: "Hour" }).click();
    await plot.getByText("2020").first().waitFor({ state: "detached" });
    assert.equal(await corners(), 4);
  }));

test("large and close numbers read out exactly, and each gridline has its own label", () =>
  visit(DEVICE, {}, async (page) => {
    const counter = cardOf(page, "counter");
    for (const [at, digits] of ["993", "995", "997"].entries()) {
      await pointAt(counter, at / 2);
      await counter.getByText(`9007199254740${digits} ·`).waitFor();
    }
    /** @param {string} name */
    const labels = async (name) =>
      (await cardOf(page, name).locator(".canvas text").allTextContents()).map((it) =>
        it.slice(-3),
      );
    assert.deepEqual(await labels("counter"), ["992", "994", "996", "998"]);
    assert.deepEqual(await labels("stamp"), ["251", "252", "253", "254"]);
    const fine = await labels("fine");
    assert.ok(fine.length > 1 && new Set(fine).size === fine.length, `${fine}`);
  }));

test("a state that lasts is one line, and reads out as a word", () =>
  visit(DEVICE, {}, async (page) => {
    const door = cardOf(page, "door");
    await pointAt(door, 0.8);
    await door.getByText(/^true · .* UTC$/).waitFor();
    assert.equal(await door.locator(".line").count(), 1);
  }));

test("a reading from the future neither stretches a range nor stays the latest", () =>
  visit(`${DEVICE}&range=Hour`, {}, async (page) => {
    const pressure = cardOf(page, "pressure");
    await pressure.getByText(/dated Jan 1, 2036.* is in the future/).waitFor();
    assert.equal(await pressure.locator(".figure").textContent(), "991");
    await cardOf(page, "wind").getByText("is in the future").waitFor();
    assert.equal(await cardOf(page, "wind").locator(".figure").textContent(), "5");
    assert.doesNotMatch((await pressure.locator(".axis").textContent()) ?? "", /2036/);
  }));

test("a quiet sensor keeps its card, and a reload keeps the range", () =>
  visit(DEVICE, {}, async (page) => {
    const battery = cardOf(page, "battery");
    await battery.getByText("None in this range").waitFor();
    await battery.getByText("2 days ago").waitFor();
    await page.getByRole("button", { name: "Week" }).click();
    await page.reload();
    await page.getByRole("button", { name: "Week", pressed: true }).waitFor();
    await battery.locator(".canvas").waitFor();
  }));

test("a busy sensor does not push a quiet one out", () => {
  const busy = Array.from({ length: 201_000 }, (_, n) => `{"name":"n","value":${n % 7}}`);
  site.report("busy", [...series("quiet", [1, 2], [480, 470]), ...busy]);
  return visit("#device=busy&range=Month", {}, async (page) => {
    await cardOf(page, "quiet").locator(".canvas").waitFor();
    assert.equal(await page.getByText("there are too many").count(), 0);
  });
});

test("a range that fails to load shows no other's plots", () =>
  visit(DEVICE, {}, async (page) => {
    await page.locator(".canvas").first().waitFor();
    const json = { code: "timeout", error: "it took too long" };
    await page.route("**/series?*", (route) => route.fulfill({ status: 503, json }));
    await page.getByRole("button", { name: "Month" }).click();
    await page.getByText("cannot be loaded: it took too long").waitFor();
    assert.equal(await page.locator("figure").count(), 0);
    await page.unrouteAll();
    await page.locator(".canvas").first().waitFor();
  }));

test("a plot's readings are saved as the command line prints them", () =>
  visit(DEVICE, {}, async (page) => {
    for (const name of ["counter", "formula", "door", "temperature"]) {
      const download = page.waitForEvent("download");
      await page.getByRole("button", { name: `${name} as CSV` }).click();
      const saved = readFileSync(await (await download).path(), "utf8");
      assert.equal(
        saved,
        `\ufeff${run("readings", "--device", NAME, "--name", name, "--csv", "--since", hoursAgo(24))}`,
      );
    }
  }));

test("the facts have an exact interval, tags, settings and events", () => {
  run("setting", "set", "threshold", "9007199254740993", "--tag", "site=02");
  return visit(DEVICE, {}, async (page) => {
    await page.getByText("every 2 h 46 min 40 s").waitFor();
    await page.getByRole("link", { name: "site=02" }).waitFor();
    await page
      .locator("#settings tr", { hasText: "9007199254740993" })
      .getByText("pending")
      .waitFor();
    await page.locator("#events").getByText("first seen").waitFor();
  });
});

test("on a phone the command form comes before the plots, and nothing is too wide", () =>
  visit(DEVICE, PHONE, async (page) => {
    await cardOf(page, "battery").waitFor();
    const { y = Infinity } = (await page.getByRole("button", { name: "Send" }).boundingBox()) ?? {};
    assert.ok(y < PHONE.viewport.height);
    assert.deepEqual(await overflowing(page), []);
  }));
