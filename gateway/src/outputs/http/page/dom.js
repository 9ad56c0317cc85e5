// Building elements. A string only ever becomes a text node, so no reading can become markup.

/**
 * @typedef {Node | string | null} Child
 *
 * @typedef {object} View
 * @property {string} title
 * @property {Node[]} nodes
 * @property {(status: import("./api.js").Status, signal: AbortSignal) => Promise<void>} update
 * @property {() => void} [close]
 */

/** @param {string} selector */
export function part(selector) {
  const element = document.querySelector(selector);
  if (!element) throw new Error(`the page lacks ${selector}`);
  return element;
}

/**
 * @param {Record<string, string>} parameters The address of a view.
 * @param {Child[]} children
 */
export function link(parameters, ...children) {
  return el("a", { href: `#${new URLSearchParams(parameters)}` }, ...children);
}

/**
 * Calls `act` for a click on any button within `parent`, but not for the second of a double click.
 * @param {HTMLElement} parent
 * @param {(button: HTMLButtonElement) => unknown} act
 */
export function onButton(parent, act) {
  parent.addEventListener("click", ({ target, detail }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (button && detail < 2) act(button);
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children.filter((child) => child !== null));
  return element;
}

/**
 * Makes `parent` hold the like of `children`, changing only what differs, so that a refresh takes
 * away neither the focus nor a selection. Listeners therefore belong on `parent`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const wanted = children
    .filter((child) => child !== null)
    .map((child) => (typeof child === "string" ? new Text(child) : child));
  for (const surplus of [...parent.childNodes].slice(wanted.length)) surplus.remove();
  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (!old) {
      parent.append(node);
    } else if (old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode())) {
      patch(old, ...node.childNodes);
    } else if (!old.isEqualNode(node)) {
      old.replaceWith(node);
    }
  }
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

/** @param {string} text */
export function note(text) {
  return el("p", { class: "note" }, text);
}

/**
 * A word with a coloured dot.
 * @param {string} label
 * @param {string} tone
 */
export function state(label, tone) {
  return el("span", { class: `state ${tone}` }, label);
}

/**
 * @param {[heading: string, classes: string][]} columns
 * @param {Child[][]} rows
 * @param {string} ifEmpty
 */
export function table(columns, rows, ifEmpty) {
  if (rows.length === 0) return note(ifEmpty);
  const headings = columns.map(([text, classes]) => el("th", { class: classes }, text));
  /** @param {Child[]} row */
  const cells = (row) => row.map((cell, at) => el("td", { class: columns[at]?.[1] ?? "" }, cell));
  return el(
    "table",
    {},
    el("thead", {}, el("tr", {}, ...headings)),
    el("tbody", {}, ...rows.map((row) => el("tr", {}, ...cells(row)))),
  );
}

/**
 * Puts in a list's address where each page after the first begins, up to the one to show.
 * @param {URLSearchParams} address
 * @param {string[]} cursors
 */
export function setCursors(address, cursors) {
  address.delete("after");
  for (const cursor of cursors) address.append("after", cursor);
}
