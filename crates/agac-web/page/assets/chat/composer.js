// The form in which a chat message is written, with the choice of its model, its soul (the
// assistant's persona), its attachments and safe mode.

import { h, redrawIfChanged } from "../dom.js";
import { button, select } from "../widgets.js";
import { Attachments } from "./attachments.js";

/** The key in `sessionStorage` of the text that has not been sent, which survives a reload. */
const DRAFT_KEY = "unsent";
const UNSAFE_WORK_WARNING = "Safe mode is off for the work under way. The shield switches it on from the next command or edit.";
const UNSAFE_NEXT_WARNING = "Safe mode is off from your next message on.";
const UNSAFE_WARNING = "Safe mode is off: commands and edits go ahead without asking.";

/** @typedef {{model?: string | null, soul?: string | null}} Choices The ids of a model and a soul. */

/**
 * @typedef {object} ChatControls
 * @property {(message: object) => Promise<boolean>} send Returns whether the server accepted the message.
 * @property {() => unknown} stop
 * @property {() => unknown} turnOnSafeMode Applies to the work that is under way.
 */

export class Composer {
  textarea = h("textarea", { rows: 2, dir: "auto", "aria-label": "Message", placeholder: "Ask about a workflow, or have one changed" });
  menus = h("div", { class: "choosers" });
  unsafeWarning = h("small", { class: "unsafe warn", hidden: true });
  safeModeButton = button("shield", "", () => this.toggleSafeMode(), { "aria-label": "Safe mode", class: "shield" });
  sendButton = button("send", "Send", () => this.submit(), { class: "primary" });
  /** Whether the next message is sent in safe mode. */
  isSafeMode = true;
  /** Whether the work that is under way runs without it. */
  isWorkUnsafe = false;
  isBusy = false;
  /** @type {ChatOptions | null} */
  options = null;
  /** @type {string | null} The id of the open chat, or null for a new one. */
  sessionId = null;
  /** @type {Choices} Those of the open chat's latest message. */
  lastUsed = {};
  /**
   * This stays the same for each attempt to send one text, so that the server ignores duplicates.
   */
  messageId = crypto.randomUUID();

  /**
   * @param {ChatHost} host
   * @param {ChatControls} chat
   */
  constructor(host, chat) {
    this.chat = chat;
    this.attachments = new Attachments(host);
    this.stopButton = button("stop", "Stop", chat.stop, { class: "bad", hidden: true });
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
    this.drawSafeMode();
  }

  toggleSafeMode() {
    if (!this.isWorkUnsafe) return this.setSafeMode(!this.isSafeMode);
    this.setSafeMode(true);
    return this.chat.turnOnSafeMode();
  }

  drawSafeMode() {
    const isOn = this.isSafeMode && !this.isWorkUnsafe;
    this.safeModeButton.ariaPressed = String(isOn);
    this.safeModeButton.title = isOn ? "Safe mode is on: risky commands and edits wait for your approval" : "Safe mode is off";
    this.unsafeWarning.hidden = isOn;
    if (this.isWorkUnsafe) this.unsafeWarning.textContent = UNSAFE_WORK_WARNING;
    else this.unsafeWarning.textContent = this.isBusy ? UNSAFE_NEXT_WARNING : UNSAFE_WARNING;
  }

  /**
   * Shows Stop in place of Send while the assistant works.
   * @param {boolean} isBusy
   * @param {boolean} isUnsafe Whether it works without safe mode.
   */
  setBusy(isBusy, isUnsafe = false) {
    const buttonHasFocus = document.activeElement === this.sendButton || document.activeElement === this.stopButton;
    if (buttonHasFocus && isBusy !== this.isBusy) this.textarea.focus();
    this.isBusy = isBusy;
    this.isWorkUnsafe = isUnsafe;
    this.sendButton.hidden = isBusy;
    this.stopButton.hidden = !isBusy;
    this.drawSafeMode();
  }

  /** @param {ChatOptions} options */
  setOptions(options) {
    this.options = options;
    this.drawMenus();
  }

  /**
   * @param {string | null} sessionId
   * @param {Choices} lastUsed
   */
  setSession(sessionId, lastUsed) {
    this.sessionId = sessionId;
    this.lastUsed = lastUsed;
    this.drawMenus();
  }

  /** The key in `sessionStorage` of what the user has picked in the open chat, for its next message. */
  get pickedKey() {
    return `picked in ${this.sessionId ?? "a new chat"}`;
  }

  /** @returns {Choices} */
  get picked() {
    return JSON.parse(sessionStorage.getItem(this.pickedKey) ?? "{}");
  }

  /** @param {Choices} choices */
  pick(choices) {
    sessionStorage.setItem(this.pickedKey, JSON.stringify({ ...this.picked, ...choices }));
    this.drawMenus();
  }

  /** Returns what the next message gets: what is picked, or else what the chat has used, or else the default. */
  get choices() {
    const { picked, lastUsed, options } = this;
    const souls = [picked.soul, lastUsed.soul, options?.soul];
    return {
      // Until an earlier chat has loaded, its model is left for the server to fill in.
      model: picked.model ?? lastUsed.model ?? (this.sessionId ? null : options?.model),
      soul: souls.find((soul) => options?.souls.some(([id]) => id === soul)),
    };
  }

  drawMenus() {
    const { options, choices: { model, soul } } = this;
    if (!options) return;
    /** @type {Pair[]} */
    const models = options.models.some(([id]) => id === model) ? options.models : [["", "Choose a model"], ...options.models];
    /** @type {Pair[]} */
    const souls = options.souls.map(([id, name]) => [id, `Soul: ${name}`]);
    redrawIfChanged(this.menus, [models, souls, model, soul], () => [
      select("Model", models, model ?? "", (id) => this.pick({ model: id })),
      select("Soul", souls, soul ?? "", (id) => this.pick({ soul: id })),
    ]);
  }

  /**
   * Sends a message with the present choices, and returns whether the server accepted it.
   * @param {{id: string, text: string, attachments: Attachment[]}} message
   */
  async send(message) {
    if (this.isBusy) return false;
    const { choices, pickedKey } = this;
    this.setBusy(true, !this.isSafeMode);
    const isAccepted = await this.chat.send({ ...message, ...choices, safe_mode: this.isSafeMode });
    if (isAccepted) sessionStorage.removeItem(pickedKey);
    else this.setBusy(false);
    return isAccepted;
  }

  async submit() {
    const text = this.textarea.value;
    if (text.trim() === "") return;
    const isAccepted = await this.send({ id: this.messageId, text, attachments: this.attachments.all() });
    // Whatever the user has typed in the meantime stays.
    if (isAccepted && this.textarea.value.startsWith(text)) this.setText(this.textarea.value.slice(text.length));
  }
}
