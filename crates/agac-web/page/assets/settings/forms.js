// The components that the settings page is made of: fields, switches, forms, dialogs and lists.

import { CONFLICT, hasStatus } from "../api.js";
import { h, setChildren } from "../dom.js";
import { hasUnsaved, mayDiscard, setUnsaved } from "../unsaved.js";
import { button, errorNotice, optionElements } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {import("../dom.js").Attributes} Attributes */
/** @typedef {(values: FormValues) => Promise<unknown>} SaveForm */

/** The `pattern` of an input for an id, which matches the server's rule. */
export const ID_PATTERN = "[a-z0-9\\-]{1,128}";
export const MAX_TIMEOUT_SECONDS = 86_400;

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
 * Builds a switch that follows a setting and is saved at once. It flips back if that fails.
 * @param {SettingsContext} context
 * @param {object} options
 * @param {Child} options.label
 * @param {(settings: Settings) => boolean} options.isOn
 * @param {(isOn: boolean) => Promise<unknown>} options.save
 * @param {Attributes} [options.attributes]
 */
export function toggleSwitch(context, { label, isOn, save, attributes }) {
  const input = h("input", { type: "checkbox", role: "switch", ...attributes });
  let savesUnderWay = 0;
  const update = () => {
    if (savesUnderWay === 0) input.checked = isOn(context.settings);
  };
  input.addEventListener("change", async () => {
    savesUnderWay += 1;
    await save(input.checked);
    savesUnderWay -= 1;
    update();
  });
  context.onLoad(update);
  return h("label", { class: "toggle" }, input, label && h("span", {}, label));
}

/**
 * Throws if a required field holds only spaces, which the browser's own check lets through.
 * @param {HTMLFormElement} form
 */
function checkNoneBlank(form) {
  const blank = [...form.querySelectorAll("input")].find((input) => input.required && input.value.trim() === "");
  if (!blank) return;
  blank.focus();
  throw new Error(`Fill in “${blank.ariaLabel ?? blank.labels?.[0]?.textContent}”.`);
}

/**
 * Builds a form that says whether it was saved, or why not.
 * @param {Child} body
 * @param {SaveForm} save
 * @param {object} options
 * @param {() => void} options.discard Drops the form's changes, for what someone else has saved.
 * @param {string} [options.submitLabel]
 * @param {Child} [options.otherButtons]
 */
function settingsForm(body, save, { discard, submitLabel = "Save", otherButtons }) {
  const saveError = errorNotice();
  const status = h("small", { role: "status" });
  const discardButton = button("undo", "Drop my changes, and load the saved ones", discard, { hidden: true });
  const footer = h("div", { class: "row" }, h("button", { class: "primary" }, submitLabel), otherButtons, discardButton, status);
  const form = h("form", { class: "stack" }, body, saveError.element, footer);
  let isSaving = false;
  let isEditedSinceSubmit = false;
  form.addEventListener("input", () => {
    isEditedSinceSubmit = true;
    setUnsaved(form, true);
    status.replaceChildren();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    isEditedSinceSubmit = false;
    status.replaceChildren();
    saveError.show(null);
    try {
      checkNoneBlank(form);
      await save(new FormValues(form));
      setUnsaved(form, isEditedSinceSubmit);
      if (!isEditedSinceSubmit) status.append("Saved.");
    } catch (error) {
      saveError.show(error);
      discardButton.hidden = !hasStatus(error, CONFLICT);
    }
    isSaving = false;
  });
  return form;
}

/**
 * Builds the form for a part of the config that is saved as a whole. It follows what others save
 * until the user edits it, and is then saved only if that part is still as it was.
 * @param {SettingsContext} context
 * @param {keyof Settings["versions"]} section
 * @param {() => {body: Child, readChanges: (values: FormValues) => object, below?: Child}} build
 */
export function sectionForm(context, section, build) {
  const element = h("div", { class: "stack" });
  /** @type {string | null | undefined} The version that the form was filled from. */
  let seen;

  function draw() {
    seen = context.settings.versions[section];
    const { body, readChanges, below } = build();
    const save = async (/** @type {FormValues} */ values) => {
      /** @type {{version: string | null}} */
      const saved = await context.save("config", readChanges(values), seen);
      seen = saved.version;
    };
    setChildren(element, settingsForm(body, save, { discard: draw }), below);
  }

  context.onLoad(() => {
    if (seen !== context.settings.versions[section] && !hasUnsaved(element)) draw();
  });
  return element;
}

/**
 * Opens a form in a modal dialog, which closes once it is saved.
 * @param {string} title
 * @param {Child} body
 * @param {SaveForm} [save] Without it, the dialog only informs, and has one button to close it.
 */
export function openDialog(title, body, save) {
  const dialog = h("dialog", { class: "settings", "aria-label": title }, h("h2", {}, title));
  const close = () => dialog.close();
  const closeIfUnwanted = () => {
    if (mayDiscard(dialog)) close();
  };
  dialog.addEventListener("close", () => dialog.remove());
  // The key itself is stopped, since a browser does not let a page refuse a second `cancel`.
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    event.preventDefault();
    closeIfUnwanted();
  });
  dialog.addEventListener("cancel", (event) => {
    event.preventDefault();
    closeIfUnwanted();
  });
  const saveAndClose = async (/** @type {FormValues} */ values) => {
    await save?.(values);
    close();
  };
  const cancel = h("button", { type: "button", onclick: closeIfUnwanted }, "Cancel");
  dialog.append(settingsForm(body, saveAndClose, { discard: close, ...(save ? { otherButtons: cancel } : { submitLabel: "Done" }) }));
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
  const confirmAndRemove = () => confirm(`Remove ${name}?`) && remove?.();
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
