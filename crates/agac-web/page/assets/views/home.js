// The home view, which has a tile for each workflow, with the status of its latest run.

import { IS_STATIC } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatTime, statusStyle } from "../format.js";
import { badge, emptyState } from "../widgets.js";

/** @typedef {(view: string, params: Params) => string} ViewAddress */

/**
 * Returns the run that stands for a workflow: one that is going on, or else the main run, or else
 * the latest stepped one.
 * @param {RunSummary[]} runs The runs of one workflow, the latest first.
 */
export function leadingRun(runs) {
  return runs.find((run) => run.status === "running") ?? runs.find((run) => !run.stepped) ?? runs.at(0);
}

/** @param {RunSummary} run */
function runBadge({ status, stepped }) {
  return badge(status, stepped ? `stepped: ${statusStyle(status).label}` : undefined);
}

/** @param {RunSummary} run */
function reviewBadge({ reviews }) {
  return badge("waiting", reviews > 0 ? `${formatCount(reviews, "record")} to review` : "all reviewed");
}

/**
 * Builds a tile, which links to a waiting review, or else to the leading run, or else to the workflow.
 * @param {Workflow} workflow
 * @param {RunSummary[]} runs The runs of this workflow, the latest first.
 * @param {ViewAddress} viewAddress
 */
function tile({ name, description, actions, findings, valid }, runs, viewAddress) {
  const latest = runs.at(0);
  const leading = leadingRun(runs);
  const inReview = runs.find((run) => run.in_review);
  const shownRuns = runs.filter((run) => run === leading || run === latest);
  let view = "workflow";
  if (inReview) view = "review";
  else if (leading && valid) view = "run";
  const linkedRun = inReview ?? leading;
  const href = viewAddress(view, { workflow: name, run: linkedRun?.stepped ? linkedRun.run : null });

  const errorCount = findings.filter((finding) => finding.severity === "error").length;
  const size = formatCount(actions.length, "action");
  const noteWithoutRun = IS_STATIC ? size : "Not run yet";
  const status = h(
    "div",
    { class: "row" },
    !valid && badge("failed", formatCount(errorCount, "error")),
    valid && findings.length > 0 && badge("waiting", formatCount(findings.length, "warning")),
    shownRuns.filter((run) => !(run === inReview && run.status === "waiting")).map(runBadge),
    inReview && reviewBadge(inReview),
    h("small", {}, latest?.at ? formatTime(latest.at) : noteWithoutRun),
  );
  return h("a", { class: "card tile", href }, h("h2", {}, name), h("p", { class: "muted" }, description || size), status);
}

/**
 * @param {Workflow[]} workflows
 * @param {RunSummary[]} runs All runs, the latest first.
 * @param {ViewAddress} viewAddress
 */
export function homeView(workflows, runs, viewAddress) {
  const heading = h("h1", {}, "Workflows");
  if (workflows.length === 0) {
    return [heading, emptyState("There are no workflows yet", h("code", {}, "agac init ."), " writes one in this project.")];
  }
  const tiles = workflows.map((workflow) => tile(workflow, runs.filter((run) => run.workflow === workflow.name), viewAddress));
  return [heading, h("div", { class: "tiles" }, tiles)];
}
