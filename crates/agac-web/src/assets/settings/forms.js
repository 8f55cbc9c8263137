// The parts that the settings' forms are made of.

import { h } from "../dom.js";
import { alarm, button } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {import("../dom.js").Attributes} Attributes */

/** A form's values by name. One that was left empty is null. */
export class Values {
  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.data = new FormData(form);
  }
  raw = (/** @type {string} */ name) => String(this.data.get(name) ?? "");
  text = (/** @type {string} */ name) => this.raw(name).trim() || null;
  number = (/** @type {string} */ name) => (this.text(name) === null ? null : Number(this.text(name)));
  flag = (/** @type {string} */ name) => this.data.has(name);
}

let hints = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function labelled(label, control, hint) {
  const id = `hint-${hints++}`;
  if (hint) control.setAttribute("aria-describedby", id);
  return h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), hint && h("small", { id }, hint));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string | number | null | undefined} value
 * @param {Attributes & {hint?: string}} more
 */
export function field(label, name, value, { hint, ...attributes } = {}) {
  return labelled(label, h("input", { name, value, autocomplete: "off", spellcheck: "false", ...attributes }), hint);
}

/**
 * @param {string} name
 * @param {Pair[]} options
 * @param {string} chosen
 */
export function menu(name, options, chosen) {
  return h("select", { name }, options.map(([value, words]) => h("option", { value, selected: value === chosen }, words)));
}

/**
 * A switch that takes effect at once, and goes back if `set` gives false.
 * @param {Child} label
 * @param {boolean} checked
 * @param {(isOn: boolean) => Promise<boolean>} set
 * @param {Attributes} attributes
 */
export function toggle(label, checked, set, attributes = {}) {
  const box = h("input", { type: "checkbox", role: "switch", checked, ...attributes });
  box.addEventListener("change", async () => (await set(box.checked)) || (box.checked = !box.checked));
  return h("label", { class: "toggle" }, box, label && h("span", {}, label));
}

/**
 * @param {Child} body
 * @param {(values: Values) => Promise<unknown>} save
 * @param {Child} buttons Beside the one that saves.
 * @param {string} verb
 */
export function form(body, save, buttons = null, verb = "Save") {
  const [trouble, outcome, submit] = [alarm(), h("small", { role: "status" }), h("button", { class: "primary" }, verb)];
  const element = h("form", { class: "stack", oninput: () => outcome.replaceChildren() }, body, trouble.element, h("div", { class: "row" }, submit, buttons, outcome));
  let isSaving = false;
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    outcome.replaceChildren();
    trouble.show(null);
    await save(new Values(element)).then(() => outcome.append("Saved."), trouble.show);
    isSaving = false;
  });
  return element;
}

/**
 * Opens a form over the page. It closes once it is saved.
 * @param {string} title
 * @param {Child} body
 * @param {(values: Values) => Promise<unknown>} save
 * @param {string} [verb]
 */
export function dialog(title, body, save, verb) {
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { class: "settings", "aria-label": title, onclose: () => element.remove() }, h("h2", {}, title));
  const cancel = h("button", { type: "button", onclick: () => element.close() }, "Cancel");
  element.append(form(body, (values) => save(values).then(() => element.close()), verb !== "Done" && cancel, verb));
  document.body.append(element);
  element.showModal();
}

/**
 * The buttons at the end of a row.
 * @param {string} name
 * @param {() => unknown} edit
 * @param {(() => unknown) | null} remove
 */
export function rowButtons(name, edit, remove) {
  return h("div", { class: "ends" },
    button("edit", "", edit, { "aria-label": `Edit ${name}`, title: "Edit" }),
    remove && button("trash", "", () => confirm(`Remove ${name}?`) && remove(), { "aria-label": `Remove ${name}`, title: "Remove" }));
}

/**
 * @param {Child} title
 * @param {Child} about
 */
export const described = (title, about) => h("div", { class: "described" }, h("b", {}, title), h("small", {}, about));

/**
 * @param {Child[][]} rows
 * @param {string} none What is said if there are no rows.
 */
export const rows = (rows, none) =>
  rows.length === 0 ? h("p", { class: "muted" }, none) : h("ul", { class: "rows" }, rows.map((row) => h("li", {}, ...row)));
