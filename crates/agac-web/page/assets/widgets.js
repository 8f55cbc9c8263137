// The small components that several views share, such as badges, cards, tables and pagers.

import { h, setChildren } from "./dom.js";
import { formatNumber, statusStyle } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./icons.js").IconName} IconName */

/**
 * @param {string} status Decides the colour.
 * @param {string} [label] Replaces the status's own label.
 */
export function badge(status, label) {
  const style = statusStyle(status);
  return h("span", { class: `badge ${style.tone}` }, label ?? style.label);
}

/**
 * @param {IconName} iconName
 * @param {string} label
 * @param {() => unknown} onclick If it returns a promise, clicks are ignored until that settles.
 * @param {import("./dom.js").Attributes} attributes
 */
export function button(iconName, label, onclick, attributes = {}) {
  let isPending = false;
  const act = async () => {
    if (isPending) return;
    isPending = true;
    try {
      await onclick();
    } finally {
      isPending = false;
    }
  };
  return h("button", { type: "button", onclick: act, ...attributes }, icon(iconName), label);
}

/**
 * Builds a button that looks like a link.
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {import("./dom.js").Attributes} attributes
 */
export function linkButton(label, onclick, attributes = {}) {
  return h("button", { type: "button", class: "link", onclick, ...attributes }, label);
}

/**
 * @param {Child} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, h("h2", {}, title), ...children);
}

/**
 * Builds the card that takes the place of content when there is none.
 * @param {string} title
 * @param {...Child} advice
 */
export function emptyState(title, ...advice) {
  return h("div", { class: "empty card" }, icon("inbox"), h("h2", {}, title), h("p", {}, ...advice));
}

/** @param {ViewContext} context */
export function notRunYet({ link }) {
  return emptyState("Nothing has run yet", h("a", { href: link("run") }, "Start a run"), " to see its records here.");
}

/** Builds a notice that takes no room until `show` is given an error. `show(null)` clears it. */
export function errorNotice() {
  const element = h("p", { class: "notice bad", role: "alert" });
  const show = (/** @type {unknown} */ error) => setChildren(element, error instanceof Error ? error.message : null);
  return { element, show };
}

/** @param {[string, Child][]} entries */
export function definitionList(entries) {
  return h("dl", {}, entries.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/**
 * @param {string[]} headings A leading `#` marks a column of numbers, and is not shown.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => heading.startsWith("#") && "number");
  const head = headings.map((heading, column) => h("th", { scope: "col", class: classes[column] }, heading.replace("#", "")));
  const body = rows.map((row) => h("tr", {}, row.map((cell, column) => h("td", { class: classes[column] }, cell))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * @param {Pair[]} options The value and the label of each option.
 * @param {string} selected
 */
export function optionElements(options, selected) {
  return options.map(([value, label]) => h("option", { value, selected: value === selected }, label));
}

/**
 * @param {string} label
 * @param {Pair[]} options The value and the label of each option.
 * @param {string} selected
 * @param {(value: string) => unknown} onChange
 */
export function select(label, options, selected, onChange) {
  const element = h("select", { "aria-label": label }, optionElements(options, selected));
  element.addEventListener("change", () => onChange(element.value));
  return element;
}

/**
 * @param {Paged} page
 * @param {(offset: number) => unknown} goTo
 */
export function pager({ total, size, offset }, goTo) {
  const first = Math.min(offset + 1, total);
  const last = Math.min(offset + size, total);
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "muted" }, `${formatNumber(first)}–${formatNumber(last)} of ${formatNumber(total)}`),
    total > size && [
      button("left", "Previous", () => goTo(Math.max(0, offset - size)), { class: "repeats", disabled: offset === 0 }),
      button("right", "Next", () => goTo(offset + size), { class: "repeats", disabled: offset + size >= total }),
    ],
  );
}

/**
 * Builds a bar with a segment for each count, in the order given.
 * @param {Record<string, number>} counts The counts, by the CSS class that colours them.
 */
export function progressBar(counts) {
  const bar = h("span", { class: "bar" });
  for (const [tone, count] of Object.entries(counts)) {
    if (count <= 0) continue;
    const segment = h("i", { class: tone });
    segment.style.flexGrow = String(count);
    bar.append(segment);
  }
  return bar;
}
