// A device's commands, and the form that queues one.

import { cancelCommand, Refusal, sendCommand } from "./api.js";
import { card, el, patch, state, table } from "./dom.js";
import { ago } from "./format.js";

/** @typedef {import("./api.js").Command} Command */

const TONES = new Map([
  ["done", "good"],
  ["waiting", "warn"],
  ["sent", "warn"],
  ["failed", "bad"],
  ["unknown", "bad"],
]);
const EXPIRIES = { "10 min": 600, "1 hour": 3600, "1 day": 86_400, "7 days": 604_800 };
const HINT = "The browser will ask for a password: the token in the gateway's http.token.";
const NO_ANSWER = "The gateway did not answer. Check the list before you try again.";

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
  const outcome = el("p", { class: "note", role: "status" }, HINT);
  const form = el("form", {}, el("div", { class: "bar" }, text, expiry, send), outcome);
  const list = el("div", { class: "scrolls", id: "commands", tabindex: "0" });

  /** @param {() => Promise<string>} action */
  async function attempt(action) {
    // A second click would queue a second command.
    send.disabled = true;
    try {
      patch(outcome, await action());
      outcome.className = "note";
    } catch (error) {
      patch(outcome, error instanceof Refusal ? error.message : NO_ANSWER);
      outcome.className = "warning";
    }
    send.disabled = false;
    refresh();
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(async () => {
      const { id } = await sendCommand(device, text.value, Number(expiry.value));
      text.value = "";
      return `Queued as command ${id}.`;
    });
  });
  list.addEventListener("click", ({ target }) => {
    if (!(target instanceof HTMLButtonElement)) return;
    attempt(async () => `Cancelled command ${(await cancelCommand(Number(target.value))).id}.`);
  });

  return {
    node: card("Commands", form, list),
    /**
     * @param {Command[]} commands
     * @param {boolean} isRevoked
     */
    show(commands, isRevoked) {
      form.hidden = isRevoked;
      patch(list, commandTable(commands));
    },
  };
}

/** @param {Command[]} commands */
function commandTable(commands) {
  return table(
    [
      ["Command", "wraps"],
      ["State", ""],
      ["Queued", "number"],
    ],
    commands.map(({ id, command, result, state: word, created }) => [
      el(
        "div",
        {},
        el("code", {}, command),
        result ? el("div", { class: "note" }, result) : null,
        word === "waiting" ? el("button", { value: `${id}`, class: "small" }, "Cancel") : null,
      ),
      state(word, TONES.get(word) ?? "idle"),
      ago(created),
    ]),
    "No commands yet.",
  );
}
