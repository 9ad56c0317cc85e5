// What has happened in the fleet, and what operators have done, newest first.

import { get } from "./api.js";
import { el, link, onButton, patch, setCursors, state, table } from "./dom.js";
import { ago } from "./format.js";

const PAGE_SIZE = "50";
const PROBLEMS = new Map([
  ["overdue", "warn"],
  ["clone_warning", "bad"],
  ["setting_rejected", "bad"],
  ["update_failed", "bad"],
  ["update_reverted", "bad"],
  ["rollout_paused", "warn"],
]);

/**
 * @param {URLSearchParams} parameters
 * @param {() => void} refresh
 * @returns {import("./dom.js").View}
 */
export function eventsView(parameters, refresh) {
  const device = parameters.get("device");
  const title = device ? `Events of ${device}` : "Events";
  const problems = el("button", { name: "problems" }, "Only problems");
  const newer = el("button", { name: "newer", disabled: "" }, "Newer");
  const older = el("button", { name: "older", disabled: "" }, "Older");
  const list = el("div", { id: "events" });
  const section = el(
    "section",
    { class: "card" },
    el("div", { class: "bar" }, el("h2", {}, title), problems),
    list,
    el("div", { class: "bar" }, el("span"), newer, older),
  );

  onButton(section, ({ name, value }) => {
    const cursors = parameters.getAll("after");
    const wanted = { newer: cursors.slice(0, -1), older: [...cursors, value] }[name] ?? [];
    setCursors(parameters, wanted);
    if (name === "problems") {
      parameters.has(name) ? parameters.delete(name) : parameters.set(name, "true");
    }
    older.disabled = true;
    history.replaceState(null, "", `#${parameters}`);
    refresh();
  });

  return {
    title,
    nodes: [el("h1", { class: "unseen" }, title), section],
    async update(_status, signal) {
      const after = parameters.getAll("after").at(-1) ?? "0";
      const query = new URLSearchParams({ order: "newest", limit: PAGE_SIZE, after });
      if (device) query.set("device", device);
      if (parameters.has("problems"))
        for (const kind of PROBLEMS.keys()) query.append("kind", kind);
      /** @type {import("./api.js").EventPage} */
      const page = await get("events", signal, query);
      patch(list, eventTable(page.events, !device));
      problems.setAttribute("aria-pressed", `${parameters.has("problems")}`);
      [older.value, older.disabled, newer.disabled] = [`${page.cursor}`, !page.more, after === "0"];
    },
  };
}

/**
 * @param {import("./api.js").FleetEvent[]} events
 * @param {boolean} namesDevices
 */
export function eventTable(events, namesDevices) {
  return table(
    [
      ["Event", "wraps"],
      ["Detail", "wraps"],
      ["When", "number wraps"],
    ],
    events.map(({ kind, device, detail, actor, time }) => [
      state(kind.replaceAll("_", " "), PROBLEMS.get(kind) ?? "idle"),
      el(
        "div",
        { class: "words" },
        namesDevices && device ? link({ device }, device) : null,
        el("bdi", {}, detail),
        actor ? el("span", { class: "note" }, `by ${actor}`) : null,
      ),
      ago(time),
    ]),
    "No events.",
  );
}
