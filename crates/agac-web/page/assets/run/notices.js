// Says what is wrong with a run: its errors, stalls, outdated results, failures and warnings.

import { h } from "../dom.js";
import { formatCount, formatNumber, sum } from "../format.js";
import { userText } from "../values.js";
import { card, table } from "../widgets.js";
import { failedTasks } from "./controls.js";
import { countFailures } from "./progress.js";

const warning = (/** @type {string} */ text) => h("p", { class: "notice warn" }, h("span", {}, userText(text)));
const error = (/** @type {string} */ text) => h("pre", { class: "notice bad", role: "alert" }, h("span", {}, userText(text)));

/**
 * Returns the texts of the problems that concern the run as a whole.
 * @param {RunOverview} overview
 */
export function runProblems({ error: runError, stalls, stepping, failed_inputs }) {
  const taskErrors = failedTasks(stepping).map((task) => `${task.nodeId}: ${task.error}`);
  return {
    errors: [runError, ...taskErrors].filter((text) => text !== null),
    warnings: [...stalls, failed_inputs.trim()].filter(Boolean),
  };
}

/** @param {ReturnType<typeof runProblems>} problems */
export function problemNotices({ errors, warnings }) {
  return [errors.map(error), warnings.map(warning)];
}

/**
 * Returns the remarks on the run's results, such as which are outdated.
 * @param {Workflow} workflow
 * @param {RunOverview} overview
 */
export function resultRemarks(workflow, { actions, doubt, stepping, busy }) {
  const isKnown = (/** @type {Action} */ defined) => actions.some((action) => action.name === defined.name);
  const added = stepping || busy || actions.length === 0 ? [] : workflow.actions.filter((defined) => !isKnown(defined));
  const warnings = actions.flatMap((action) =>
    Object.entries(action.warnings).map(([text, count]) => `${action.name}, ${formatCount(count, "record")}: ${text}`),
  );
  return [
    ...(doubt ? [`${doubt}, so these results may be outdated.`] : []),
    ...actions.flatMap((action) => action.notes),
    ...added.map(({ name }) => `${name} has been added, and has not run.`),
    ...warnings,
  ];
}

/** @param {string[]} remarks */
export function remarkNotices(remarks) {
  return remarks.map(warning);
}

/**
 * @param {ViewContext} context
 * @param {ActionProgress[]} actions
 */
export function failuresCard({ link }, actions) {
  const causes = actions.flatMap((action) => action.causes.map((cause) => ({ action: action.name, ...cause })));
  causes.sort((left, right) => right.count - left.count);
  const rows = causes.map(({ action, id, count, cause, detail, hint }) => [
    h("a", { href: link("records", { action, cause: id }) }, formatNumber(count)),
    action,
    h("div", { class: "stack tight" }, h("strong", { class: "prose" }, userText(cause)), detail && h("pre", {}, userText(detail)), hint && h("small", {}, hint)),
  ]);
  for (const action of actions) {
    const others = countFailures(action) - sum(action.causes.map(({ count }) => count));
    const href = link("records", { action: action.name, outcome: "failures" });
    if (others > 0) rows.push([h("a", { href }, formatNumber(others)), action.name, "Other causes"]);
  }
  return rows.length > 0 && card("Failures by cause", table(["#Records", "Action", "Cause"], rows));
}
