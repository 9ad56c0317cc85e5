// Firmware rollouts: how far each has come, which devices it failed on, and the way to pause it.

import { change, report, STEER } from "./access.js";
import { get } from "./api.js";
import { ask } from "./dialog.js";
import { el, link, note, onButton, patch, state, svg, table } from "./dom.js";
import { ago, count, counted } from "./format.js";

/**
 * @typedef {import("./api.js").Rollout} Rollout
 * @typedef {import("./api.js").Update} Update
 */

/** In the order of the bar. */
const STATES = new Map([
  ["installed", "good"],
  ["installing", "busy"],
  ["downloading", "busy"],
  ["failed", "bad"],
  ["reverted", "bad"],
  ["unsupported", "warn"],
  ["waiting", "idle"],
]);
const TONES = new Map([
  ["running", "good"],
  ["paused", "warn"],
]);
const LISTED = "50";

/**
 * @param {Rollout} rollout
 * @param {Iterable<string>} states
 */
function devicesIn({ devices }, states) {
  return [...states].reduce((sum, name) => sum + (devices[name] ?? 0), 0);
}

/** @param {Rollout} rollout */
export function isUnderWay(rollout) {
  const left = devicesIn(rollout, ["waiting", "downloading", "installing"]);
  return rollout.state !== "cancelled" && left > 0;
}

/**
 * @param {() => void} refresh
 * @returns {import("./dom.js").View}
 */
export function rolloutsView(refresh) {
  const list = el("div", { class: "stack" });
  const outcome = el("p", { class: "note", id: "steered", role: "status" });
  /** @type {Rollout[]} */
  let rollouts = [];
  /** @type {Map<string, {counts: string, updates: Update[]}>} Fetched again only if counts change. */
  const casualties = new Map();

  onButton(list, async ({ name: verb, value: version }) => {
    const rollout = rollouts.find((one) => one.version === version);
    if (!rollout || !(await confirm(verb, rollout))) return;
    await report(outcome, async () => {
      const path = `rollouts/${encodeURIComponent(version)}/${verb}`;
      /** @type {Rollout} */
      const now = await change(STEER, "POST", path, verb === "resume" ? {} : undefined);
      return `The rollout of ${version} is ${now.state}.`;
    });
    outcome.scrollIntoView({ block: "nearest" });
    refresh();
  });

  /**
   * @param {Rollout} rollout
   * @param {AbortSignal} signal
   */
  async function findCasualties({ version, devices, failures }, signal) {
    const counts = JSON.stringify([devices.failed, devices.reverted, failures]);
    if (casualties.get(version)?.counts === counts) return;
    const updates = [];
    for (const state of ["failed", "reverted"].filter((name) => devices[name])) {
      /** @type {{updates: Update[]}} */
      const page = await get("updates", signal, { version, state, limit: LISTED });
      updates.push(...page.updates);
    }
    casualties.set(version, { counts, updates });
  }

  function draw() {
    const cards = rollouts.map((it) => describe(it, casualties.get(it.version)?.updates ?? []));
    const none = note("No rollouts yet. Start one with `fyber update deploy`.");
    patch(list, ...cards, cards.length === 0 ? none : null);
  }

  return {
    title: "Rollouts",
    nodes: [el("h1", { class: "unseen" }, "Rollouts"), outcome, list],
    async update(_status, signal) {
      /** @type {{rollouts: Rollout[]}} */
      const all = await get("rollouts", signal);
      rollouts = all.rollouts.toReversed();
      // First, so that Pause does not wait for the names. Without them the counts still stand.
      draw();
      for (const rollout of rollouts) await findCasualties(rollout, signal).then(draw, () => {});
    },
  };
}

/**
 * @param {string} verb
 * @param {Rollout} rollout
 */
function confirm(verb, rollout) {
  const left = counted(devicesIn(rollout, ["waiting", "downloading"]), "device");
  const installing = counted(devicesIn(rollout, ["installing"]), "device");
  const [label, effect] =
    verb === "pause"
      ? [
          "Pause",
          `This holds the update back from ${left}. It goes on for ${installing} already told to install.`,
        ]
      : ["Resume", `This offers the update to ${left}.`];
  const why = rollout.reason ? [el("p", { class: "warning" }, pausedItself(rollout))] : [];
  return ask(`${label} the rollout of ${rollout.version}?`, [el("p", {}, effect), ...why], label);
}

/** @param {Rollout} rollout */
function pausedItself({ reason }) {
  return `It has paused itself: ${reason}.`;
}

/**
 * Its state and its devices, in two lines.
 * @param {Rollout} rollout
 * @param {Node} action
 */
export function progress(rollout, action) {
  const total = devicesIn(rollout, Object.keys(rollout.devices));
  const present = [...STATES].filter(([name]) => rollout.devices[name]);
  let start = 0;
  const segments = present.map(([name, tone]) => {
    const width = (100 * devicesIn(rollout, [name])) / total;
    start += width;
    return svg("rect", { class: tone, x: `${start - width}%`, width: `${width}%`, height: "100%" });
  });
  const legend = present.map(([name, tone]) =>
    state(`${count(devicesIn(rollout, [name]))} ${name}`, tone),
  );
  if (rollout.silent > 0)
    legend.push(state(`${count(rollout.silent)} silent after installing`, "bad"));
  return el(
    "section",
    { class: "card rollout" },
    el(
      "div",
      { class: "bar" },
      el("h2", {}, `Firmware ${rollout.version} for ${counted(total, "device")}`),
      state(rollout.state, TONES.get(rollout.state) ?? "idle"),
      action,
    ),
    svg("svg", { class: "meter", "aria-hidden": "true" }, ...segments),
    el("p", { class: "words note" }, ...legend),
    rollout.reason ? el("p", { class: "warning" }, pausedItself(rollout)) : null,
  );
}

/**
 * @param {Rollout} rollout
 * @param {Update[]} casualties
 */
function describe(rollout, casualties) {
  const [name, label] = rollout.state === "running" ? ["pause", "Pause"] : ["resume", "Resume"];
  const button = el("button", { name, value: rollout.version }, label);
  button.hidden = rollout.state === "cancelled";
  const card = progress(rollout, button);
  card.append(el("p", { class: "note" }, "Started ", ago(rollout.started)));
  const rows = Object.entries(rollout.failures).map(([reason, devices]) => {
    const named = casualties.filter((update) => update.reason === reason);
    const links = named.map(({ device }) => link({ device }, device));
    const rest = devices > named.length ? `and ${count(devices - named.length)} more` : null;
    return [reason, count(devices), el("div", { class: "words" }, ...links, rest)];
  });
  /** @type {[string, string][]} */
  const columns = [
    ["Failure", "wraps"],
    ["Devices", "number"],
    ["Which", "wraps"],
  ];
  card.append(table(columns, rows, "No failures."));
  return card;
}
