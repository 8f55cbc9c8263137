// Draws a run's progress on the graph: for each action, how many records came in and went out, and
// what became of them.

import { h, redrawIfChanged } from "../dom.js";
import { formatNumber, statusStyle, sum } from "../format.js";
import { workflowGraph } from "../graph.js";
import { kindIcon } from "../icons.js";
import { emptyState, progressBar } from "../widgets.js";

const BOX_HEIGHT = 104;
/** A stepped run's task with one of these statuses has it in place of what its records say. */
const TASK_STATUSES_SHOWN = ["ready", "running", "failed", "skipped"];

export const countFailures = (/** @type {ActionProgress} */ { tally }) => tally.failed + tally.exhausted;

/**
 * @param {ActionProgress} action
 * @param {RunOverview} overview
 */
function actionStatus(action, { busy, stepping }) {
  const taskStatus = stepping?.tasks.find((task) => task.nodeId === action.name)?.status ?? "";
  if (TASK_STATUSES_SHOWN.includes(taskStatus)) return taskStatus;
  return !busy && action.outdated > 0 && action.status === "pending" ? "outdated" : action.status;
}

/**
 * Lists the records that did not simply succeed.
 * @param {ActionProgress} action
 */
function exceptionsText(action) {
  const { tally, outdated } = action;
  /** @type {[number, string][]} */
  const counts = [
    [countFailures(action), "failed"],
    [outdated, "outdated"],
    [tally.filtered, "filtered"],
    [tally.passthrough, "skipped"],
    [tally.sent_elsewhere, "sent elsewhere"],
    [tally.not_needed, "not needed"],
    [tally.unprocessed, "failed upstream"],
  ];
  return counts.filter(([count]) => count > 0).map(([count, label]) => `${formatNumber(count)} ${label}`).join(" · ");
}

/**
 * Builds the content of an action's box. Its fraction counts only the records that the action works on.
 * @param {ViewContext} context
 * @param {ActionProgress} action
 * @param {string} status
 */
function actionBox({ workflow, link }, action, status) {
  const { tally, name } = action;
  const failed = countFailures(action);
  const done = tally.success + failed;
  const due = done + tally.pending + tally.deferred;
  const passedOver = sum(Object.values(tally)) - due;
  const kind = workflow.actions.find((defined) => defined.name === name)?.kind ?? "tool";
  const { label, tone } = statusStyle(status);
  const exceptions = exceptionsText(action);
  return h(
    "a",
    { href: link(action.in_review ? "review" : "records", { action: name }), class: tone, title: `${name}\n${exceptions}`.trim() },
    h("b", {}, kindIcon(kind), h("span", {}, name)),
    progressBar({ good: tally.success, bad: failed, quiet: passedOver, warn: tally.deferred, none: tally.pending }),
    h("small", { class: "ends" }, h("span", {}, `${formatNumber(done)} / ${formatNumber(due)}`), label),
    h("small", { class: "flow" }, `${formatNumber(action.in)} in · ${formatNumber(action.out)} out`),
    exceptions && h("small", { class: "flow" }, exceptions),
  );
}

/**
 * Returns the graph's element, and the function that brings it up to date.
 * @param {ViewContext} context
 */
export function progressGraph(context) {
  const element = h("div");
  /** @type {Map<string, HTMLElement>} The graph's boxes, by the name of their action. */
  let boxes = new Map();
  let graphLifetime = new AbortController();

  /** @param {RunOverview} overview */
  function update(overview) {
    const { actions, busy } = overview;
    const isStarting = busy && actions.length === 0;
    const shape = actions.map((action) => [action.name, action.needs]);
    redrawIfChanged(element, [shape, isStarting], () => {
      graphLifetime.abort();
      graphLifetime = new AbortController();
      if (isStarting) return emptyState("Starting", "The input is being read.");
      if (actions.length === 0) {
        const start = context.mayOperate ? "Start it here, or with " : "An operator starts it here, or with ";
        return emptyState("Nothing has run yet", start, h("code", {}, `agac run -a ${context.run}`), ".");
      }
      const graph = workflowGraph(actions, AbortSignal.any([context.signal, graphLifetime.signal]), { boxHeight: BOX_HEIGHT });
      boxes = graph.boxes;
      return graph.element;
    });
    for (const action of actions) {
      const status = actionStatus(action, overview);
      const box = boxes.get(action.name);
      if (box) redrawIfChanged(box, [action, status], () => actionBox(context, action, status));
    }
  }

  return { element, update };
}
