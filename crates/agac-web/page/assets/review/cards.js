// Draws the parts of a review: its progress, the record on screen, and the list of its records.

import { h } from "../dom.js";
import { formatDecision, formatDuration, formatNumber } from "../format.js";
import { flatText, userText, valueView } from "../values.js";
import { badge, card, emptyState, linkButton, progressBar } from "../widgets.js";
import { NUMBERED_REASONS } from "./drafts.js";

/** @typedef {import("../dom.js").Child} Child */

const MAX_PREVIEW_LENGTH = 200;
const MOVEMENT_KEYS = [["J K", "move"], ["N", "next undecided"]];
const DECISION_KEYS = [["A", "approve"], ["R", "reject"], ["U", "undo"], ["X", "tick"], ["C", "comment"]];

/** @param {ReviewPage} page */
export function countUndecided({ total, approved, rejected }) {
  return total - approved - rejected;
}

/**
 * @param {string} action
 * @param {ReviewPage} page
 * @param {Child} buttons
 */
export function progressCard(action, page, buttons) {
  const { approved, rejected } = page;
  const undecided = countUndecided(page);
  const counts = `${formatNumber(approved)} approved, ${formatNumber(rejected)} rejected, ${formatNumber(undecided)} to go`;
  return card(
    action,
    h("p", { class: "prose" }, userText(page.review.instructions)),
    progressBar({ good: approved, bad: rejected, none: undecided }),
    h("div", { class: "row" }, h("span", { class: "muted grow", role: "status" }, counts), buttons),
    undecided === 0 && h("small", {}, "Every record is decided. Finishing the review, or starting a new run, makes the decisions final."),
  );
}

/**
 * Says until when a run waits for the review, or that it has stopped waiting.
 * @param {number} deadline In milliseconds since 1970.
 */
export function deadlineText(deadline) {
  const left = deadline - Date.now();
  const time = new Date(deadline).toLocaleTimeString(undefined, { timeStyle: "short" });
  if (left <= 0) return `The run stopped waiting at ${time}. The decisions so far are kept, and the records stay parked.`;
  const roundedLeft = formatDuration(Math.ceil(left / 1000) * 1000);
  return `The run waits until ${time}, for ${roundedLeft} more. After that the decisions are kept, and the records stay parked.`;
}

/** @param {Decision} decision */
function decisionNote(decision) {
  // A comment that was left empty is a copy of the reason, and is shown once.
  const explanations = [...new Set([decision.reason, decision.comment])].filter(Boolean).join("\n");
  return [h("b", {}, formatDecision(decision)), h("p", { class: "prose" }, userText(explanations))];
}

/**
 * @param {ReviewItem} item
 * @param {string} title
 * @param {ReviewContext["link"]} link
 */
export function recordCard({ decision, earlier, outdated, fields, row, path }, title, link) {
  const lineage = link && h("a", { href: link("lineage", { row, path }) }, h("small", {}, "Lineage"));
  return card(
    [title, decision && badge(decision.status), lineage],
    decision && h("div", { class: `notice ${decision.status === "approved" ? "good" : "bad"}` }, decisionNote(decision)),
    outdated && h("p", { class: "notice warn" }, "These values are outdated. If the next run changes them, the record is reviewed again."),
    valueView(fields),
    earlier.length > 0 && h("details", { class: "muted" }, h("summary", {}, "Earlier decisions"), earlier.map((one) => h("div", {}, decisionNote(one)))),
  );
}

/**
 * @param {ReviewItem} item
 * @param {{isCurrent: boolean, checkbox: Child, open: () => unknown}} options
 */
export function queueItem(item, { isCurrent, checkbox, open }) {
  const preview = flatText(item.fields).slice(0, MAX_PREVIEW_LENGTH).replace(/\s+/g, " ");
  return h(
    "li",
    { "aria-current": isCurrent && "true" },
    checkbox,
    linkButton(userText(preview || item.id), open),
    item.decision && h("span", { title: formatDecision(item.decision) }, badge(item.decision.status)),
  );
}

/**
 * Lists the keys that work. CSS shows the list only while they do, and else says how to get them.
 * @param {boolean} mayDecide
 * @param {number} reasonCount
 */
export function keyHelp(mayDecide, reasonCount) {
  const lastReason = Math.min(reasonCount, NUMBERED_REASONS);
  const reasonKeys = lastReason > 0 ? [[lastReason > 1 ? `1–${lastReason}` : "1", "reason"]] : [];
  const keys = mayDecide ? [...DECISION_KEYS, ...reasonKeys, ...MOVEMENT_KEYS] : MOVEMENT_KEYS;
  return [
    h("small", { class: "keys" }, keys.map(([key, effect]) => h("span", {}, h("kbd", {}, key), effect))),
    h("small", { class: "keys in-comment" }, h("span", {}, h("kbd", {}, "Esc"), "leaves the comment")),
    h("small", { class: "keys paused" }, "Keys do nothing until you pause for a moment."),
    h("small", { class: "keys inactive" }, "Click the record to use the keyboard."),
  ];
}

/**
 * Says that a review has nothing left to decide.
 * @param {ReviewContext["link"]} link This is absent on a run's own link.
 * @param {{wasDecided: boolean, isEmpty: boolean}} state
 */
export function finishedCard(link, { wasDecided, isEmpty }) {
  const nextStep = (/** @type {string} */ text) => (link ? h("a", { href: link("run") }, text) : "A further review has its own link in the run's terminal.");
  if (!wasDecided) return emptyState("No record waits here any more", "A run has used their decisions, or no longer brings them here. ", nextStep("See the run."));
  if (isEmpty) return emptyState("The review is finished", "The run has taken the decisions. ", nextStep("See how far it is."));
  return emptyState("The review is finished", "A run that was waiting goes on now. ", nextStep("Otherwise, run the workflow to go on."));
}
