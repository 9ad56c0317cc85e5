// Changes need more rights than reading does. If the browser's password lacks them, the page asks
// for a token, and keeps it only in memory.

import { call, Refusal } from "./api.js";
import { ask } from "./dialog.js";
import { el, patch } from "./dom.js";

/** @typedef {{isMet: (rights: import("./api.js").Rights) => boolean, hint: string}} Need */

/** @type {Need} */
export const COMMAND = {
  isMet: (rights) => rights.may_command,
  hint: "Commands need a named token, or the one in the gateway's http.token.",
};
/** @type {Need} */
export const STEER = {
  isMet: ({ scopes, tag }) => scopes.includes("deploy") && tag === null,
  hint: "This needs a token from `fyber token add NAME --allow deploy`, without a tag.",
};
const NO_ANSWER = "The gateway did not answer. Look whether it was done before you try again.";

class Dismissed extends Error {}

/** @type {?string} */
let token = null;

/**
 * @param {Need} need
 * @param {?string} offered
 */
async function suffices(need, offered) {
  try {
    return need.isMet(await call("GET", "token", offered));
  } catch (error) {
    if (error instanceof Refusal && error.status < 500 && offered !== null) return false;
    throw error;
  }
}

/**
 * @param {Need} need
 * @returns {Promise<?string>} The token to use, unless the browser's password will do.
 */
async function obtain(need) {
  if (await suffices(need, null)) return null;
  if (token !== null && (await suffices(need, token))) return token;
  const attributes = { type: "password", "aria-label": "Token", required: "", autocomplete: "off" };
  const input = el("input", { ...attributes, pattern: "\\s*[!-~]+\\s*" });
  const objection = el("p", { class: "warning", role: "status" });
  const accept = async () => {
    const isGood = await suffices(need, input.value.trim()).catch(() => null);
    patch(
      objection,
      isGood === null ? "The gateway does not answer." : "This token cannot do that.",
    );
    return isGood === true;
  };
  const content = [el("p", { class: "note" }, need.hint), input, objection];
  if (!(await ask("A token is needed", content, "Use token", accept))) throw new Dismissed();
  token = input.value.trim();
  return token;
}

/**
 * @template T
 * @param {Need} need
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export async function change(need, method, path, body) {
  const used = await obtain(need);
  try {
    return await call(method, path, used, body);
  } catch (error) {
    // It may be limited to other devices, so the next try asks for another.
    if (error instanceof Refusal && [401, 403, 404].includes(error.status)) token = null;
    throw error;
  }
}

/**
 * Shows in `outcome` what `action` says that it did, or why it failed.
 * @param {Element} outcome
 * @param {() => Promise<string>} action
 */
export async function report(outcome, action) {
  try {
    patch(outcome, await action());
    outcome.className = "note";
  } catch (error) {
    const isDismissed = error instanceof Dismissed;
    const cause = error instanceof Refusal ? error.message : NO_ANSWER;
    patch(outcome, isDismissed ? "Nothing was done." : cause);
    outcome.className = isDismissed ? "note" : "warning";
  }
}
