// Questions that must be answered before anything else is done.

import { el } from "./dom.js";

/**
 * Resolves to whether the user agreed. `accept` may object, and the dialog then stays.
 * @param {string} title
 * @param {Node[]} content
 * @param {string} verb
 * @param {() => Promise<boolean>} [accept]
 * @returns {Promise<boolean>}
 */
export function ask(title, content, verb, accept = async () => true) {
  const dismiss = el("button", { type: "button" }, "Not now");
  const agree = el("button", { class: "primary" }, verb);
  const buttons = el("div", { class: "bar buttons" }, dismiss, agree);
  const form = el("form", { class: "stack" }, el("h2", {}, title), ...content, buttons);
  const dialog = el("dialog", { class: "card", "aria-label": title }, form);
  // The second click of a double click on whatever opened it is no answer.
  form.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  dismiss.addEventListener("click", ({ detail }) => detail > 1 || dialog.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await accept()) dialog.close("agreed");
  });
  const leave = () => dialog.close();
  addEventListener("hashchange", leave);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    });
  });
}
