// Asks a reviewer before a decision that reaches further than the record on screen, that replaces
// one which they may not have seen, or that leaves out a comment which they typed.

import { formatCount, formatDecision } from "../format.js";
import { withMarks } from "../values.js";

/** @param {boolean} hasComment */
function commentClause(hasComment) {
  return hasComment ? ", each with the comment and the reason that you entered" : "";
}

/**
 * @param {number} count
 * @param {"undecided record" | "ticked record"} noun
 * @param {{status: string, hasComment: boolean}} decision
 */
export function confirmOffScreen(count, noun, { status, hasComment }) {
  return confirm(`Mark ${formatCount(count, noun)} as ${status}${commentClause(hasComment)}?`);
}

/** @param {Decision[]} decisions The decisions that would be replaced, of which the first is quoted. */
export function confirmReplacing(decisions) {
  const [first] = decisions;
  if (!first) return true;
  const question = decisions.length === 1 ? "Replace that decision?" : `Replace that and ${formatCount(decisions.length - 1, "other decision")}?`;
  return confirm(withMarks(`${formatDecision(first)}. ${first.comment}\n\n${question}`));
}

/** @param {import("./drafts.js").Draft[]} drafts The comments that would be left out, of which the first is quoted. */
export function confirmUnstored(drafts) {
  const [first] = drafts;
  if (!first) return true;
  const advice = "A comment is stored when you approve or reject its own record. Go on without it?";
  return confirm(withMarks(`This leaves out what you entered on ${formatCount(drafts.length, "record")}, such as: ${first.comment || first.reason}\n\n${advice}`));
}
