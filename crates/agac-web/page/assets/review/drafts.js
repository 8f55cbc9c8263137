// The comment and the reason that a reviewer is writing. Each record has its own, which the browser's
// tab keeps until that record is decided.

import { h, setChildren } from "../dom.js";

/** @typedef {{comment: string, reason: string}} Draft */

/** The first reasons for a rejection can be chosen with the keys 1 to 9. */
export const NUMBERED_REASONS = 9;
/** @type {Draft} */
const EMPTY_DRAFT = { comment: "", reason: "" };

export class DraftFields {
  comment = h("textarea", { "aria-label": "Comment", rows: 2, placeholder: "Comment", dir: "auto" });
  reason = h("select", { "aria-label": "Reason", hidden: true });
  /** @type {string | null} The id of the record that the fields belong to. It is null while the next one loads. */
  recordId = null;
  /** @type {string[]} */
  reasons = [];

  /** @param {string} reviewName Tells this review's drafts from those of others. */
  constructor(reviewName) {
    this.reviewName = reviewName;
    this.comment.addEventListener("input", () => this.store());
    this.reason.addEventListener("change", () => this.store());
  }

  /** @returns {Draft} */
  get value() {
    return { comment: this.comment.value, reason: this.reason.value };
  }

  set value({ comment, reason }) {
    this.comment.value = comment;
    this.reason.value = this.reasons.includes(reason) ? reason : "";
  }

  get isEmpty() {
    return this.comment.value.trim() === "" && this.reason.value === "";
  }

  /** @param {string[]} reasons */
  offerReasons(reasons) {
    if (JSON.stringify(reasons) === JSON.stringify(this.reasons)) return;
    const { value } = this;
    const options = reasons.map((reason, index) => h("option", { value: reason }, index < NUMBERED_REASONS ? `${index + 1}  ${reason}` : reason));
    setChildren(this.reason, h("option", { value: "" }, "No reason"), options);
    this.reasons = reasons;
    this.reason.hidden = reasons.length === 0;
    this.value = value;
  }

  /** @param {string} reason */
  chooseReason(reason) {
    this.reason.value = reason;
    this.store();
  }

  /** @param {string} recordId */
  storageKey(recordId) {
    return `draft of ${this.reviewName} ${recordId}`;
  }

  /** Returns this review's drafts, each with its record's id. */
  stored() {
    const prefix = this.storageKey("");
    const entries = Object.entries(sessionStorage).filter(([key]) => key.startsWith(prefix));
    return entries.map(([key, json]) => ({ id: key.slice(prefix.length), .../** @type {Draft} */ (JSON.parse(json)) }));
  }

  store() {
    if (this.recordId === null) return;
    const key = this.storageKey(this.recordId);
    if (this.isEmpty) sessionStorage.removeItem(key);
    else sessionStorage.setItem(key, JSON.stringify(this.value));
  }

  /**
   * Shows a record's draft. What was typed while it loaded is added to it.
   * @param {string} recordId
   */
  showFor(recordId) {
    if (recordId === this.recordId) return;
    const typedMeanwhile = this.recordId === null ? this.comment.value : "";
    /** @type {Draft} */
    const draft = JSON.parse(sessionStorage.getItem(this.storageKey(recordId)) ?? "null") ?? EMPTY_DRAFT;
    this.value = { ...draft, comment: draft.comment + typedMeanwhile };
    this.recordId = recordId;
    this.store();
  }

  /** Empties the fields for the next record, and returns their draft. It stays stored until `discard`. */
  take() {
    const { value } = this;
    this.recordId = null;
    this.value = EMPTY_DRAFT;
    return value;
  }

  /**
   * @param {string} recordId
   * @param {Draft} draft
   */
  restore(recordId, draft) {
    sessionStorage.setItem(this.storageKey(recordId), JSON.stringify(draft));
  }

  /** @param {string} recordId */
  discard(recordId) {
    sessionStorage.removeItem(this.storageKey(recordId));
  }
}
