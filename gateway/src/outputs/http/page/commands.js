// A device's commands, and the form that queues one.

import { COMMAND, change, report } from "./access.js";
import { get, now } from "./api.js";
import { card, el, onButton, patch, state, table } from "./dom.js";
import { ago, count, within } from "./format.js";

/** @typedef {import("./api.js").Command} Command */

const TONES = new Map([
  ["done", "good"],
  ["waiting", "warn"],
  ["sent", "warn"],
  ["failed", "bad"],
  ["unknown", "bad"],
]);
const EXPIRIES = { "10 min": 600, "1 hour": 3600, "1 day": 86_400, "7 days": 604_800 };
const RECENT = "50";
const LINGER_MS = 60_000;

/** @param {Command} command */
const isPending = (command) => command.state === "waiting" || command.state === "sent";

/**
 * @param {string} device
 * @param {() => void} refresh
 */
export function commandPanel(device, refresh) {
  const text = el("input", {
    "aria-label": "Command",
    placeholder: "Command",
    required: "",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  const options = Object.entries(EXPIRIES).map(([label, seconds]) =>
    el("option", { value: `${seconds}` }, `within ${label}`),
  );
  const expiry = el("select", { "aria-label": "Expiry" }, ...options);
  expiry.selectedIndex = options.length - 1;
  const send = el("button", { class: "primary" }, "Send");
  const outcome = el("p", { class: "note", role: "status" });
  const form = el("form", { class: "bar" }, text, expiry, send);
  const heading = el("h3");
  const pending = el("div", { class: "scrolls", id: "pending", tabindex: "0" });
  const finished = el("div", { class: "scrolls", id: "commands", tabindex: "0" });

  /**
   * Oldest first. One that has ended keeps its row for a while, and for as long as a pending one
   * follows or the pointer is near, so that no Cancel ever moves under it.
   * @type {Map<number, Command>}
   */
  const rows = new Map();
  /** @type {Set<number>} */
  const cancelling = new Set();

  /** A command whose answer was lost is not queued again by a second try. */
  let attempt = { of: "", key: "" };

  function drawPending() {
    for (const command of pending.matches(":hover") ? [] : [...rows.values()].reverse()) {
      if (isPending(command) || now() - Date.parse(command.finished ?? "1970") < LINGER_MS) break;
      rows.delete(command.id);
    }
    patch(heading, `Pending: ${count([...rows.values()].filter(isPending).length)}`);
    patch(pending, pendingTable([...rows.values()], cancelling));
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    // A second click would queue a second command.
    send.disabled = true;
    await report(outcome, async () => {
      const body = { device, command: text.value, expires_seconds: Number(expiry.value) };
      if (attempt.of !== JSON.stringify(body)) {
        const key = `page-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
        attempt = { of: JSON.stringify(body), key };
      }
      const once = { ...body, idempotency_key: attempt.key };
      /** @type {Command} */
      const { id } = await change(COMMAND, "POST", "commands", once);
      attempt.of = "";
      text.value = "";
      return `Queued as command ${id}.`;
    });
    send.disabled = false;
    refresh();
  });
  onButton(pending, async ({ value }) => {
    const id = Number(value);
    cancelling.add(id);
    drawPending();
    await report(outcome, async () => {
      /** @type {Command} */
      const cancelled = await change(COMMAND, "DELETE", `commands/${id}`);
      if (rows.has(id)) rows.set(id, cancelled);
      return `Cancelled command ${id}.`;
    });
    cancelling.delete(id);
    refresh();
  });

  return {
    node: card("Commands", form, heading, pending, outcome),
    history: card("Finished commands", finished),
    /**
     * @param {import("./api.js").DeviceDetails} details
     * @param {AbortSignal} signal
     */
    async update({ commands, revoked }, signal) {
      /** @type {{commands: Command[]}} */
      const recent = await get("commands", signal, { device, order: "newest", limit: RECENT });
      const known = new Map([...commands, ...recent.commands].map((one) => [one.id, one]));
      for (const { id } of [...rows.values()].filter(isPending)) {
        rows.set(id, known.get(id) ?? (await get(`commands/${id}`, signal)));
      }
      for (const command of commands) if (!rows.has(command.id)) rows.set(command.id, command);
      form.hidden = revoked;
      drawPending();
      patch(finished, finishedTable(recent.commands.filter((command) => !isPending(command))));
    },
  };
}

/** @param {Command} command */
const stateOf = (command) => state(command.state, TONES.get(command.state) ?? "idle");

/**
 * @param {Command[]} commands
 * @param {Set<number>} cancelling
 */
function pendingTable(commands, cancelling) {
  /** @param {Command} command */
  const action = (command) => {
    if (command.state !== "waiting") return stateOf(command);
    const label = `Cancel command ${command.id}`;
    const attributes = { value: `${command.id}`, class: "small", "aria-label": label };
    const button = el("button", attributes, "Cancel");
    button.disabled = cancelling.has(command.id);
    return button;
  };
  return table(
    [
      ["Command", "wraps"],
      ["Expires", "number"],
      ["", "number"],
    ],
    commands.map((command) => [
      describe(command),
      isPending(command) ? within(command.expires) : "",
      action(command),
    ]),
    "None is waiting.",
  );
}

/** @param {Command} command */
function describe({ id, command }) {
  return el("div", {}, el("span", { class: "note" }, `#${id} `), el("code", {}, command));
}

/** @param {Command[]} commands */
function finishedTable(commands) {
  return table(
    [
      ["Command", "wraps"],
      ["State", ""],
      ["Queued", "number wraps"],
    ],
    commands.map((command) => [
      el("div", {}, describe(command), el("div", { class: "note" }, command.result)),
      stateOf(command),
      ago(command.created),
    ]),
    "None yet.",
  );
}
