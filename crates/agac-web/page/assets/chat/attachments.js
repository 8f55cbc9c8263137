// The row of workflows and runs that are attached to the next chat message. The one on screen is
// attached by default, and the user may detach it or pick others.

import { h, redrawIfChanged } from "../dom.js";
import { shortRunId } from "../format.js";
import { button, select } from "../widgets.js";

/**
 * Returns the name that an attachment is shown under, and identified by.
 * @param {Attachment} attachment
 */
export function attachmentName({ workflow, run }) {
  return run && run !== workflow ? `${workflow} · run ${shortRunId(run)}` : workflow;
}

export class Attachments {
  element = h("div", { class: "row attached" });
  /** @type {Attachment | null} */
  onScreen = null;
  /** @type {Attachment[]} */
  picked = [];
  /** The name of the attachment on screen, if the user has detached it. */
  detachedName = "";

  /** @param {ChatHost} host */
  constructor(host) {
    this.host = host;
  }

  /** Returns what is attached, each once. */
  all() {
    const automatic = this.onScreen && attachmentName(this.onScreen) !== this.detachedName ? [this.onScreen] : [];
    const byName = new Map([...automatic, ...this.picked].map((attachment) => [attachmentName(attachment), attachment]));
    return [...byName.values()];
  }

  reset() {
    this.picked = [];
    this.detachedName = "";
    this.draw();
  }

  /** @param {Attachment} attachment */
  attach(attachment) {
    this.picked.push(attachment);
    this.draw();
  }

  /** @param {string} name */
  detach(name) {
    this.picked = this.picked.filter((attachment) => attachmentName(attachment) !== name);
    if (this.onScreen && attachmentName(this.onScreen) === name) this.detachedName = name;
    this.draw();
    this.element.querySelector("select")?.focus();
  }

  /** @param {string} name */
  chip(name) {
    const detach = button("cross", "", () => this.detach(name), { "aria-label": `Detach ${name}` });
    return h("span", { class: "chip" }, h("span", {}, name), detach);
  }

  draw() {
    const names = this.all().map(attachmentName);
    const available = this.host.attachable().filter((attachment) => !names.includes(attachmentName(attachment)));
    /** @type {Pair[]} */
    const options = available.map((attachment, index) => [String(index), attachmentName(attachment)]);
    const onPick = (/** @type {string} */ index) => this.attach(available[Number(index)]);
    redrawIfChanged(this.element, [names, options], () => [
      names.map((name) => this.chip(name)),
      options.length > 0 && select("Attach a workflow or run", [["", "Attach…"], ...options], "", onPick),
    ]);
  }
}
