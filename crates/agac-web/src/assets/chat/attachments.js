// The workflows and runs that go with a message: the one on screen, and those that were picked.

import { h, refresh } from "../dom.js";
import { button, select } from "../widgets.js";

export const attachmentName = (/** @type {Attachment} */ { workflow, run }) =>
  run && run !== workflow ? `${workflow} · run ${run.slice(-8)}` : workflow;

export class Attachments {
  element = h("div", { class: "row attached" });
  /** @type {Attachment | null} */
  onScreen = null;
  /** @type {Attachment[]} */
  picked = [];
  /** The name of the one on screen, if it was taken off. */
  declined = "";

  /** @param {ChatPage} page */
  constructor(page) {
    this.page = page;
  }

  all() {
    const shown = this.onScreen && attachmentName(this.onScreen) !== this.declined ? [this.onScreen] : [];
    return [...new Map([...shown, ...this.picked].map((it) => [attachmentName(it), it])).values()];
  }

  clear() {
    [this.picked, this.declined] = [[], ""];
    this.draw();
  }

  draw() {
    const names = this.all().map(attachmentName);
    const others = this.page.attachable().filter((it) => !names.includes(attachmentName(it)));
    const drop = (/** @type {string} */ name) => {
      this.picked = this.picked.filter((it) => attachmentName(it) !== name);
      if (this.onScreen && attachmentName(this.onScreen) === name) this.declined = name;
      this.draw();
      this.element.querySelector("select")?.focus();
    };
    const pick = (/** @type {string} */ at) => {
      this.picked.push(others[Number(at)]);
      this.draw();
    };
    const options = others.map((it, at) => /** @type {Pair} */ ([String(at), attachmentName(it)]));
    refresh(this.element, [names, options], () => [
      names.map((name) => h("span", { class: "chip" }, h("span", {}, name), button("cross", "", () => drop(name), { "aria-label": `Detach ${name}` }))),
      others.length > 0 && select("Attach a workflow or run", [["", "Attach…"], ...options], "", pick),
    ]);
  }
}
