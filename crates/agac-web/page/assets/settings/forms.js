// The components that the settings page is made of: fields, switches, forms, dialogs and lists.

import { h } from "../dom.js";
import { button, errorNotice, optionElements } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {import("../dom.js").Attributes} Attributes */
/** @typedef {(values: FormValues) => Promise<unknown>} SaveForm */

/** The `pattern` of an input for an id, which matches the server's rule. */
export const ID_PATTERN = "[a-z0-9\\-]{1,128}";

/** Reads the values of a submitted form by the names of its controls. */
export class FormValues {
  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.data = new FormData(form);
  }

  /** Returns a value exactly as it was typed. */
  raw(/** @type {string} */ name) {
    return String(this.data.get(name) ?? "");
  }

  /** Returns a trimmed value, or null if it was left empty. */
  text(/** @type {string} */ name) {
    return this.raw(name).trim() || null;
  }

  /** Returns a number, or null if it was left empty. */
  number(/** @type {string} */ name) {
    const text = this.text(name);
    return text === null ? null : Number(text);
  }

  isChecked(/** @type {string} */ name) {
    return this.data.has(name);
  }
}

let nextHintId = 0;

/**
 * Puts a label above a control, and a hint below it.
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function labelled(label, control, hint) {
  const id = `hint-${nextHintId}`;
  nextHintId += 1;
  if (hint) control.setAttribute("aria-describedby", id);
  return h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), hint && h("small", { id }, hint));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string | number | null | undefined} value
 * @param {Attributes & {hint?: string}} options A hint, and further attributes of the input.
 */
export function inputField(label, name, value, { hint, ...attributes } = {}) {
  return labelled(label, h("input", { name, value, autocomplete: "off", spellcheck: "false", ...attributes }), hint);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {boolean} [checked]
 */
export function checkboxField(label, name, checked) {
  return h("label", { class: "toggle" }, h("input", { type: "checkbox", name, checked }), label);
}

/**
 * @param {string} name
 * @param {Pair[]} options
 * @param {string} selected
 */
export function selectInput(name, options, selected) {
  return h("select", { name }, optionElements(options, selected));
}

/**
 * Builds a switch that is saved at once, and flips back if `save` returns false.
 * @param {Child} label
 * @param {boolean} checked
 * @param {(isOn: boolean) => Promise<boolean>} save
 * @param {Attributes} attributes
 */
export function toggleSwitch(label, checked, save, attributes = {}) {
  const input = h("input", { type: "checkbox", role: "switch", checked, ...attributes });
  input.addEventListener("change", async () => {
    const isSaved = await save(input.checked);
    if (!isSaved) input.checked = !input.checked;
  });
  return h("label", { class: "toggle" }, input, label && h("span", {}, label));
}

/**
 * Builds a form that says whether it was saved, or why not.
 * @param {Child} body
 * @param {SaveForm} save
 * @param {{submitLabel?: string, otherButtons?: Child}} options
 */
export function settingsForm(body, save, { submitLabel = "Save", otherButtons } = {}) {
  const saveError = errorNotice();
  const status = h("small", { role: "status" });
  const footer = h("div", { class: "row" }, h("button", { class: "primary" }, submitLabel), otherButtons, status);
  const form = h("form", { class: "stack", oninput: () => status.replaceChildren() }, body, saveError.element, footer);
  let isSaving = false;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    status.replaceChildren();
    saveError.show(null);
    try {
      await save(new FormValues(form));
      status.append("Saved.");
    } catch (error) {
      saveError.show(error);
    }
    isSaving = false;
  });
  return form;
}

/**
 * Opens a form in a modal dialog, which closes once it is saved.
 * @param {string} title
 * @param {Child} body
 * @param {SaveForm} [save] Without it, the dialog only informs, and has one button to close it.
 */
export function openDialog(title, body, save) {
  const dialog = h("dialog", { class: "settings", "aria-label": title }, h("h2", {}, title));
  dialog.addEventListener("close", () => dialog.remove());
  const saveAndClose = async (/** @type {FormValues} */ values) => {
    await save?.(values);
    dialog.close();
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  dialog.append(settingsForm(body, saveAndClose, save ? { otherButtons: cancel } : { submitLabel: "Done" }));
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Builds the Edit and Remove buttons at the end of a row.
 * @param {string} name
 * @param {() => unknown} edit
 * @param {(() => unknown) | null} remove This is null if the row cannot be removed.
 */
export function rowButtons(name, edit, remove) {
  const confirmAndRemove = () => {
    if (confirm(`Remove ${name}?`)) remove?.();
  };
  return h(
    "div",
    { class: "ends" },
    button("edit", "", edit, { "aria-label": `Edit ${name}`, title: "Edit" }),
    remove && button("trash", "", confirmAndRemove, { "aria-label": `Remove ${name}`, title: "Remove" }),
  );
}

/**
 * @param {Child} title
 * @param {Child} note
 */
export function titleWithNote(title, note) {
  return h("div", { class: "described" }, h("b", {}, title), h("small", {}, note));
}

/**
 * @param {Child[][]} rows
 * @param {string} emptyText What is said if there are no rows.
 */
export function rowList(rows, emptyText) {
  if (rows.length === 0) return h("p", { class: "muted" }, emptyText);
  return h("ul", { class: "rows" }, rows.map((row) => h("li", {}, ...row)));
}
