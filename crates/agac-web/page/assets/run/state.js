// The card that shows a run's state, and sets keys of it: for the next run, or at once in a
// stepped run.

import { h, redrawIfChanged } from "../dom.js";
import { valueView } from "../values.js";
import { button, card } from "../widgets.js";

const MAIN_RUN_HINT = "A run that you start here begins with the workflow's own state and these keys, as with --set.";
const STEPPED_RUN_HINT = "The later steps see these keys.";

export class StateCard {
  values = h("div");
  editor = h("textarea", { rows: 2, class: "pattern", spellcheck: "false", "aria-label": "Keys to set", placeholder: "KEY=VALUE, one on each line" });
  hint = h("small");
  /** @type {string | null} The text that a command has been started with, until that has ended. */
  sentText = null;

  /**
   * @param {ViewContext} context
   * @param {() => Promise<unknown>} applyNow Sends the keys to a stepped run.
   */
  constructor(context, applyNow) {
    this.context = context;
    /** The key in `sessionStorage` of the text that has been typed and not used yet. */
    this.draftKey = `state of ${context.run}`;
    this.applyButton = button("check", "Set", applyNow);
    this.form = h("div", { class: "stack tight wide" }, this.editor, h("div", { class: "row" }, this.applyButton, this.hint));
    this.element = card("State", this.values, this.form);
    this.element.hidden = true;
    this.editor.addEventListener("input", () => sessionStorage.setItem(this.draftKey, this.editor.value));
  }

  /** Returns the keys to set, each as `KEY=VALUE`. */
  assignments() {
    return this.editor.value.split("\n").filter((line) => line.trim() !== "");
  }

  /** Whether the user has typed keys that no command has used. */
  get hasTypedKeys() {
    return sessionStorage.getItem(this.draftKey) !== null && this.assignments().length > 0;
  }

  /** Notes that the keys have gone to a command. Once that has succeeded, the run has them. */
  markSent() {
    this.sentText = this.editor.value;
  }

  /** @param {RunOverview} overview */
  update({ state, state_overrides, stepping, busy, error }) {
    if (this.sentText !== null && !busy) {
      if (!error && this.sentText === this.editor.value) sessionStorage.removeItem(this.draftKey);
      this.sentText = null;
    }
    const hasValues = Object.keys(state ?? {}).length > 0;
    const isOver = stepping?.status === "completed" || stepping?.status === "cancelled";
    this.element.hidden = !hasValues && !this.context.workflow.has_state;
    this.form.hidden = !this.context.mayOperate || isOver;
    this.applyButton.hidden = !stepping;
    this.applyButton.disabled = busy;
    this.hint.textContent = stepping ? STEPPED_RUN_HINT : MAIN_RUN_HINT;
    redrawIfChanged(this.values, state, () => hasValues && valueView(state));
    const text = sessionStorage.getItem(this.draftKey) ?? state_overrides.join("\n");
    if (this.editor.value !== text) this.editor.value = text;
  }
}
