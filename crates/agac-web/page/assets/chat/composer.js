// The form in which a chat message is written, with the choice of its model, its soul (the
// assistant's persona), its attachments and safe mode.

import { h, redrawIfChanged } from "../dom.js";
import { button, select } from "../widgets.js";
import { Attachments } from "./attachments.js";

/** The key in `sessionStorage` of the text that has not been sent, which survives a reload. */
const DRAFT_KEY = "unsent";

export class Composer {
  textarea = h("textarea", { rows: 2, "aria-label": "Message", placeholder: "Ask about a workflow, or have one changed" });
  menus = h("div", { class: "choosers" });
  unsafeWarning = h("small", { class: "unsafe warn", hidden: true }, "Safe mode is off: commands and edits go ahead without asking.");
  safeModeButton = button("shield", "", () => this.setSafeMode(!this.isSafeMode), { "aria-label": "Safe mode", class: "shield" });
  sendButton = button("send", "Send", () => this.submit(), { class: "primary" });
  isSafeMode = true;
  isBusy = false;
  /** The ids that the user has picked. The server's defaults apply until then. */
  picked = { model: "", soul: "" };
  /**
   * This stays the same for each attempt to send one text, so that the server ignores duplicates.
   */
  messageId = crypto.randomUUID();

  /**
   * @param {ChatHost} host
   * @param {(message: object) => Promise<boolean>} send Returns whether the server accepted the message.
   * @param {() => unknown} stop
   */
  constructor(host, send, stop) {
    this.send = send;
    this.attachments = new Attachments(host);
    this.stopButton = button("stop", "Stop", stop, { class: "bad", hidden: true });
    const controls = h("div", { class: "controls" }, this.menus, this.safeModeButton, this.sendButton, this.stopButton);
    this.element = h("div", { class: "composer" }, this.attachments.element, this.textarea, this.unsafeWarning, controls);
    this.textarea.addEventListener("input", () => this.setText(this.textarea.value));
    this.textarea.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.submit();
    });
    this.setText(sessionStorage.getItem(DRAFT_KEY) ?? "");
    this.setSafeMode(true);
  }

  /** @param {string} text */
  setText(text) {
    if (this.textarea.value !== text) this.textarea.value = text;
    this.messageId = crypto.randomUUID();
    this.sendButton.disabled = text.trim() === "";
    sessionStorage.setItem(DRAFT_KEY, text);
  }

  /** @param {boolean} isOn */
  setSafeMode(isOn) {
    this.isSafeMode = isOn;
    this.unsafeWarning.hidden = isOn;
    this.safeModeButton.ariaPressed = String(isOn);
    this.safeModeButton.title = isOn ? "Safe mode is on: risky commands and edits wait for your approval" : "Safe mode is off";
  }

  /**
   * Shows Stop in place of Send while the assistant works.
   * @param {boolean} isBusy
   */
  setBusy(isBusy) {
    const buttonHasFocus = document.activeElement === this.sendButton || document.activeElement === this.stopButton;
    if (buttonHasFocus && isBusy !== this.isBusy) this.textarea.focus();
    this.isBusy = isBusy;
    this.sendButton.hidden = isBusy;
    this.stopButton.hidden = !isBusy;
  }

  /** @param {ChatOptions} options */
  setOptions(options) {
    /** @type {Pair[]} */
    const souls = options.souls.map(([id, name]) => [id, `Soul: ${name}`]);
    redrawIfChanged(this.menus, options, () => [
      this.menu("model", "Model", options.models, options.model),
      this.menu("soul", "Soul", souls, options.soul),
    ]);
  }

  /**
   * @param {"model" | "soul"} key The menu's key in a message.
   * @param {string} label
   * @param {Pair[]} choices
   * @param {string | null} defaultId
   */
  menu(key, label, choices, defaultId) {
    const selected = choices.some(([id]) => id === this.picked[key]) ? this.picked[key] : defaultId;
    const element = select(label, choices, selected ?? "", (id) => {
      this.picked[key] = id;
    });
    element.name = key;
    element.title = label;
    return element;
  }

  async submit() {
    const text = this.textarea.value;
    if (this.isBusy || text.trim() === "") return;
    const choices = Object.fromEntries([...this.menus.querySelectorAll("select")].map((menu) => [menu.name, menu.value || null]));
    const message = { id: this.messageId, text, ...choices, safe_mode: this.isSafeMode, attachments: this.attachments.all() };
    this.setBusy(true);
    const isAccepted = await this.send(message);
    if (!isAccepted) return this.setBusy(false);
    // Whatever the user has typed in the meantime stays.
    if (this.textarea.value.startsWith(text)) this.setText(this.textarea.value.slice(text.length));
  }
}
