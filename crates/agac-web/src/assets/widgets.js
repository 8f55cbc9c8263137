// The small parts that views share.

import { fill, h } from "./dom.js";
import { meaning, number, text } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./icons.js").IconName} IconName */

/**
 * @param {string} status
 * @param {string} [words] In place of the status's own.
 */
export function badge(status, words) {
  const [usual, tone] = meaning(status);
  return h("span", { class: `badge ${tone}` }, words ?? usual);
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Attributes} attributes
 */
export function button(name, label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, icon(name), label);
}

/**
 * @param {Child} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, h("h2", {}, title), ...children);
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty card" }, icon("inbox"), h("h2", {}, title), h("p", {}, ...advice));
}

/** A place for an error, which takes no room until `show` is given one. */
export function alarm() {
  const element = h("p", { class: "notice bad", role: "alert" });
  const show = (/** @type {unknown} */ error) =>
    fill(element, error instanceof Error ? error.message : null);
  return { element, show };
}

/** @param {[string, Child][]} pairs */
export function facts(pairs) {
  return h("dl", {}, pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {unknown} value A record's fields, or any other JSON. */
export function fields(value) {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return h("pre", {}, text(value));
  const isPlain = (/** @type {unknown} */ it) => typeof it !== "object" || it === null;
  return facts(Object.entries(value).map(([name, it]) => [name, h(isPlain(it) ? "span" : "pre", {}, text(it))]));
}

/**
 * @param {string[]} heads A head that starts with `#` is that of a column of numbers.
 * @param {Child[][]} rows
 */
export function table(heads, rows) {
  const kind = (/** @type {number} */ at) => ({ class: heads[at]?.startsWith("#") && "number" });
  const head = heads.map((it, at) => h("th", { scope: "col", ...kind(at) }, it.replace("#", "")));
  const body = rows.map((row) => h("tr", {}, row.map((it, at) => h("td", kind(at), it))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * @param {string} label
 * @param {Pair[]} options Each value with its words.
 * @param {string} chosen
 * @param {(value: string) => unknown} choose
 */
export function select(label, options, chosen, choose) {
  const items = options.map(([value, words]) => h("option", { value, selected: value === chosen }, words));
  const element = h("select", { "aria-label": label }, items);
  element.addEventListener("change", () => choose(element.value));
  return element;
}

/**
 * @param {Paged} page
 * @param {number} offset
 * @param {(offset: number) => unknown} turn
 */
export function pager({ total, size }, offset, turn) {
  const range = `${number(Math.min(offset + 1, total))}–${number(Math.min(offset + size, total))}`;
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "muted" }, `${range} of ${number(total)}`),
    total > size && [
      button("left", "Previous", () => turn(Math.max(0, offset - size)), { disabled: offset === 0 }),
      button("right", "Next", () => turn(offset + size), { disabled: offset + size >= total }),
    ],
  );
}

/** @param {[number, string][]} parts Each share with its tone. */
export function bar(parts) {
  const pieces = parts.filter(([share]) => share > 0).map(([share, tone]) => {
    const piece = h("i", { class: tone });
    piece.style.flexGrow = String(share);
    return piece;
  });
  return h("span", { class: "bar" }, pieces);
}

/** @param {Scene} scene */
export function notRun(scene) {
  return empty("Nothing has run yet", h("a", { href: scene.link("run") }, "Start a run"), " to see its records here.");
}
