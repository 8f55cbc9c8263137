// The home view, which has a tile for each workflow, with the status of its latest run.

import { IS_STATIC } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatTime } from "../format.js";
import { badge, emptyState } from "../widgets.js";

/** @typedef {(view: string, params: Params) => string} ViewAddress */

/**
 * Builds a tile, which links to a waiting review, or else to the latest run, or else to the workflow.
 * @param {Workflow} workflow
 * @param {RunSummary[]} runs The runs of this workflow, the latest first.
 * @param {ViewAddress} viewAddress
 */
function tile({ name, description, actions, findings, valid }, runs, viewAddress) {
  const latest = runs.at(0);
  const inReview = runs.find((run) => run.reviews > 0);
  let view = "workflow";
  if (inReview) view = "review";
  else if (latest && valid) view = "run";
  const linkedRun = inReview ?? latest;
  const href = viewAddress(view, { workflow: name, run: linkedRun?.stepped ? linkedRun.run : null });

  const errorCount = findings.filter((finding) => finding.severity === "error").length;
  const size = formatCount(actions.length, "action");
  const noteWithoutRun = IS_STATIC ? size : "Not run yet";
  const status = h(
    "div",
    { class: "row" },
    !valid && badge("failed", formatCount(errorCount, "error")),
    valid && findings.length > 0 && badge("waiting", formatCount(findings.length, "warning")),
    inReview ? badge("waiting", `${formatCount(inReview.reviews, "record")} to review`) : latest && badge(latest.status),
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
