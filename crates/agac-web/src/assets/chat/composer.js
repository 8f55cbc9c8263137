// Where a message is written, with the model, the soul and the mode that it is sent with.

import { h, refresh } from "../dom.js";
import { button, select } from "../widgets.js";
import { Attachments } from "./attachments.js";

export class Composer {
  text = h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Ask about a workflow, or have one changed" });
  choices = h("div", { class: "choosers" });
  unsafe = h("small", { class: "unsafe warn", hidden: true }, "Safe mode is off: commands and edits go ahead without asking.");
  shield = button("shield", "", () => this.setSafe(!this.isSafe), { "aria-label": "Safe mode", class: "shield" });
  sendButton = button("send", "Send", () => this.submit(), { class: "primary" });
  isSafe = true;
  isBusy = false;
  /** What the user picked; the defaults count until then. */
  chosen = { model: "", soul: "" };
  /** The same for each try of one message, so that the server takes it once. */
  messageId = crypto.randomUUID();

  /**
   * @param {ChatPage} page
   * @param {(post: object) => Promise<boolean>} send Gives whether it was taken.
   * @param {() => unknown} stop
   */
  constructor(page, send, stop) {
    this.send = send;
    this.attachments = new Attachments(page);
    this.stopButton = button("stop", "Stop", stop, { class: "bad", hidden: true });
    this.element = h("div", { class: "composer" }, this.attachments.element, this.text, this.unsafe,
      h("div", { class: "controls" }, this.choices, this.shield, this.sendButton, this.stopButton));
    this.text.addEventListener("input", () => this.setText(this.text.value));
    this.text.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });
    this.setText(sessionStorage.getItem("unsent") ?? "");
    this.setSafe(true);
  }

  /** @param {string} text */
  setText(text) {
    if (this.text.value !== text) this.text.value = text;
    this.messageId = crypto.randomUUID();
    this.sendButton.disabled = text.trim() === "";
    sessionStorage.setItem("unsent", text);
  }

  /** @param {boolean} isSafe */
  setSafe(isSafe) {
    this.isSafe = this.unsafe.hidden = isSafe;
    this.shield.ariaPressed = String(isSafe);
    this.shield.title = isSafe ? "Safe mode is on: risky commands and edits wait for your approval" : "Safe mode is off";
  }

  /** @param {boolean} isBusy */
  setBusy(isBusy) {
    const hadFocus = [this.sendButton, this.stopButton].some((it) => it === document.activeElement);
    if (hadFocus && isBusy !== this.isBusy) this.text.focus();
    this.isBusy = this.sendButton.hidden = isBusy;
    this.stopButton.hidden = !isBusy;
  }

  /** @param {ChatOffer} offer */
  offer(offer) {
    const chooser = (/** @type {"model" | "soul"} */ key, /** @type {string} */ label, /** @type {Pair[]} */ options) => {
      const chosen = options.some(([id]) => id === this.chosen[key]) ? this.chosen[key] : offer[key];
      const element = select(label, options, chosen ?? "", (value) => (this.chosen[key] = value));
      return Object.assign(element, { name: key, title: label });
    };
    const souls = offer.souls.map(([id, name]) => /** @type {Pair} */ ([id, `Soul: ${name}`]));
    refresh(this.choices, offer, () => [chooser("model", "Model", offer.models), chooser("soul", "Soul", souls)]);
  }

  async submit() {
    const text = this.text.value;
    if (this.isBusy || text.trim() === "") return;
    const choices = Object.fromEntries([...this.choices.querySelectorAll("select")].map((it) => [it.name, it.value || null]));
    this.setBusy(true);
    const isTaken = await this.send({ id: this.messageId, text, ...choices, safe_mode: this.isSafe, attachments: this.attachments.all() });
    if (!isTaken) return this.setBusy(false);
    // What was typed meanwhile stays.
    if (this.text.value.startsWith(text)) this.setText(this.text.value.slice(text.length));
  }
}
