// Asks a reviewer before a decision that reaches further than the record on screen, or that replaces
// one which they may not have seen.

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
