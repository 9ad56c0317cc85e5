// A page of devices. The gateway filters and pages, so the browser's work does not grow with the
// fleet. The address holds the filters and the page, so that a reload and Back keep them.

import { get } from "./api.js";
import { el, link, note, onButton, patch, setCursors, table } from "./dom.js";
import { count, health, seen } from "./format.js";

/**
 * @typedef {import("./api.js").DevicePage} DevicePage
 * @typedef {{key: string, value: string}} TagInfo
 */

const PAGE_SIZE = "50";
const TYPING_PAUSE_MS = 120;
const TAGS_PERIOD_MS = 30_000;
const MOST_TAGS = 1000;
const FILTERS = ["class", "suite", "firmware", "health", "clone_warning", "pending", "tag"];

/**
 * @param {URLSearchParams} address
 * @param {() => void} changed
 */
export function deviceList(address, changed) {
  const chips = el("div", { class: "words" });
  const list = el("div");
  const position = el("span", { class: "note" });
  const previous = el("button", { disabled: "" }, "Previous");
  const next = el("button", { disabled: "" }, "Next");
  const hint = "Search by name or firmware";
  const search = el("input", { type: "search", placeholder: hint, "aria-label": hint });
  const tags = el("select", { "aria-label": "Filter by tag", hidden: "" });
  search.value = address.get("search") ?? "";
  let tagsDue = 0;

  const filters = () => [...address].filter(([key]) => FILTERS.includes(key));

  /** @param {string[]} cursors */
  function turnTo(cursors) {
    setCursors(address, cursors);
    next.disabled = true;
    changed();
  }

  /**
   * Applies a filter, or lifts it if it holds already.
   * @param {string} key
   * @param {string} value
   */
  function toggle(key, value) {
    if (address.has(key, value)) address.delete(key, value);
    else if (key === "tag") address.append(key, value);
    else address.set(key, value);
    turnTo([]);
  }

  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      search.value ? address.set("search", search.value) : address.delete("search");
      if (search.isConnected) turnTo([]);
    }, TYPING_PAUSE_MS);
  });
  tags.addEventListener("change", () => {
    if (!address.has("tag", tags.value)) toggle("tag", tags.value);
    tags.selectedIndex = 0;
  });
  onButton(chips, ({ name, value }) => {
    if (name) return toggle(name, value);
    search.value = "";
    for (const key of [...FILTERS, "search"]) address.delete(key);
    turnTo([]);
  });
  previous.addEventListener("click", () => turnTo(address.getAll("after").slice(0, -1)));
  next.addEventListener("click", () => turnTo([...address.getAll("after"), next.value]));

  /** @param {AbortSignal} signal */
  async function offerTags(signal) {
    if (Date.now() < tagsDue) return;
    /** @type {{tags: TagInfo[]}} */
    const all = await get("tags", signal);
    const texts = all.tags.slice(0, MOST_TAGS).map(({ key, value }) => `${key}=${value}`);
    const options = texts.map((tag) => el("option", { value: tag }, tag));
    patch(tags, el("option", { value: "", hidden: "" }, "Tag…"), ...options);
    [tags.hidden, tagsDue] = [texts.length === 0, Date.now() + TAGS_PERIOD_MS];
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<DevicePage>}
   */
  async function fetchPage(signal) {
    const query = new URLSearchParams([...filters(), ["limit", PAGE_SIZE]]);
    // No count but their own includes revoked devices. A plain search still finds them.
    const isPlainSearch = address.has("search") && filters().length === 0;
    if (!address.has("health") && !isPlainSearch) query.set("revoked", "false");
    query.set("search", address.get("search") ?? "");
    query.set("after", address.getAll("after").at(-1) ?? "");
    /** @type {DevicePage} */
    const page = await get("devices", signal, query);
    // The devices of this page may have ceased to match.
    if (page.devices.length === 0 && address.has("after")) {
      setCursors(address, address.getAll("after").slice(0, page.total > 0 ? -1 : 0));
      return fetchPage(signal);
    }
    return page;
  }

  return {
    node: el(
      "section",
      { class: "card", id: "devices" },
      el("div", { class: "bar" }, el("h2", {}, "Devices"), tags, search),
      chips,
      list,
      el("div", { class: "bar" }, position, previous, next),
    ),
    toggle,
    /** @param {AbortSignal} signal */
    async update(signal) {
      const [page] = await Promise.all([fetchPage(signal), offerTags(signal)]);
      const isFiltered = filters().length > 0 || address.has("search");
      const clear = el("button", { class: "small" }, "Clear filters");
      patch(chips, ...filters().map(chip), isFiltered ? clear : null);
      patch(list, deviceTable(page.devices, isFiltered));
      const shown = `${count(page.skipped + 1)}–${count(page.skipped + page.devices.length)}`;
      patch(position, page.devices.length > 0 ? `${shown} of ${count(page.total)}` : "");
      [next.value, next.disabled] = [page.cursor ?? "", !page.more];
      previous.disabled = !address.has("after");
    },
  };
}

/** @param {[string, string]} filter */
function chip([name, value]) {
  const text = (value === "true" ? name : `${name}: ${value}`).replaceAll("_", " ");
  const shown =
    name === "tag" || name === "firmware" || name === "class" ? `${name}: ${value}` : text;
  return el(
    "button",
    { class: "small chip", name, value, title: "Lift this filter" },
    `${shown} ×`,
  );
}

/**
 * @param {import("./api.js").Device[]} devices
 * @param {boolean} isFiltered
 */
function deviceTable(devices, isFiltered) {
  return table(
    [
      ["Name", "wraps"],
      ["Health", ""],
      ["Class", "wide-only"],
      ["Suite", "wide-only"],
      ["Firmware", "wide-only wraps"],
      ["Readings", "wide-only number"],
      ["Last seen", "number wraps"],
    ],
    devices.map((device) => [
      el(
        "div",
        { class: "words" },
        link({ device: device.name }, device.name),
        device.pending_commands > 0 ? note(`${count(device.pending_commands)} pending`) : null,
      ),
      health(device),
      device.class,
      device.suite ?? "–",
      device.firmware || "–",
      count(device.readings),
      seen(device),
    ]),
    isFiltered ? "No device matches." : "No devices yet. Enrol one with `fyber device add`.",
  );
}
