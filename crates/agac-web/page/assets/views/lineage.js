// The Lineage view, which follows one record from its input row through each action, with every
// prompt, reply and verdict.

import { getJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatDuration, formatMoney } from "../format.js";
import { kindIcon } from "../icons.js";
import { badge, card, fieldList, table } from "../widgets.js";

/** If a record was split into more parts than this, they start collapsed. */
const MAX_OPEN_SPLITS = 3;

/** @param {ModelCall} call */
function callTitle({ turn, sub_agent, kind, attempt }) {
  if (turn) return sub_agent ? `Sub-agent ${sub_agent}, turn ${turn}` : `Turn ${turn}`;
  if (kind === "judge") return "Judge";
  if (attempt > 1) return `Reprompt, attempt ${attempt}`;
  return kind === "repair" ? "Critique" : "First attempt";
}

/** @param {ModelCall} call */
function callUsage(call) {
  const parts = [call.model_name, formatCount(call.input_tokens + call.output_tokens, "token")];
  if (call.latency_ms !== null) parts.push(formatDuration(call.latency_ms));
  if (call.estimated_cost) parts.push(formatMoney(call.estimated_cost));
  return parts.join(" · ");
}

/**
 * Shows a text under a heading, or nothing if there is no text.
 * @param {string} heading
 * @param {string | null | undefined} text
 */
function textSection(heading, text) {
  return text && h("div", {}, h("h3", {}, heading), h("pre", {}, text));
}

/** @param {ModelCall} call */
function callDetails(call) {
  const finishBadge = call.finish !== "complete" && badge("failed", call.finish.replace("_", " "));
  const request = h(
    "div",
    { class: "stack" },
    textSection("System prompt", call.system_prompt),
    textSection("Prompt", call.compiled_prompt),
    textSection("Fields sent", call.llm_context),
  );
  const response = h("div", { class: "stack" }, textSection("Reply", call.response_text), textSection("Error", call.error));
  const toolCalls = (call.tool_calls ?? []).map((toolCall) =>
    h(
      "div",
      { class: "columns" },
      textSection(`Calls ${toolCall.name}`, toolCall.arguments || "{}"),
      textSection(toolCall.is_error ? "Error" : "Result", toolCall.result),
    ),
  );
  return h(
    "details",
    { class: "call", open: true },
    h("summary", {}, callTitle(call), finishBadge, h("small", {}, callUsage(call))),
    h("div", { class: "columns" }, request, response),
    toolCalls,
  );
}

/** @param {RuleOutcome} outcome */
function ruleStatus({ skipped, passed }) {
  if (skipped) return "skipped";
  return passed ? "passed" : "failed";
}

/**
 * Shows an output's fields. If its `expect` field is the verdict of its checks, that gets a table.
 * @param {Record<string, unknown>} output
 */
function outputDetails({ expect, ...fields }) {
  const verdict = /** @type {Verdict | undefined} */ (expect);
  if (typeof verdict?.overall_pass !== "boolean") return fieldList(expect === undefined ? fields : { ...fields, expect });
  const summary = h("summary", {}, "Verdict", badge(verdict.overall_pass ? "passed" : "failed"));
  const rows = (verdict.outcomes ?? []).map((rule) => [badge(ruleStatus(rule)), rule.id, rule.severity, rule.detail]);
  return [fieldList(fields), h("details", { open: true }, summary, table(["Outcome", "Rule", "Severity", "Detail"], rows))];
}

/**
 * Shows the records that a step split its record into, each with its own later steps.
 * @param {Workflow} workflow
 * @param {LineageStep["splits"]} splits
 */
function splitDetails(workflow, splits) {
  return splits.map((split, index) => {
    const body = h("div", { class: "stack" });
    const summary = h("summary", {}, `Record ${index + 1} of ${splits.length}`, h("small", {}, split.source_guid));
    const details = h("details", { open: splits.length <= MAX_OPEN_SPLITS }, summary, body);
    // A record may split into thousands, so each is drawn only when it is first opened.
    details.addEventListener("toggle", () => {
      if (body.childElementCount === 0) setChildren(body, fieldList(split.output), stepList(workflow, split.steps));
    });
    return details;
  });
}

/**
 * @param {Workflow} workflow
 * @param {LineageStep} step
 */
function stepCard(workflow, step) {
  const { guard, reason, disposition } = step;
  const kind = workflow.actions.find((action) => action.name === step.action)?.kind ?? "tool";
  const hasFailed = disposition === "failed" || disposition === "exhausted";
  return card(
    [kindIcon(kind), step.action, badge(disposition), step.outdated && badge("waiting", "edited since")],
    guard && h("p", { class: "muted" }, "Guard ", h("code", {}, guard.condition), ` ${guard.outcome}`),
    reason && guard?.outcome !== "stopped" && h("p", { class: hasFailed ? "notice bad" : "muted" }, reason),
    step.warnings.map((warning) => h("p", { class: "notice warn" }, warning)),
    step.output && outputDetails(step.output),
    step.calls.map(callDetails),
    splitDetails(workflow, step.splits),
  );
}

/**
 * @param {Workflow} workflow
 * @param {LineageStep[]} steps
 * @returns {HTMLElement}
 */
function stepList(workflow, steps) {
  return h("ol", { class: "trail" }, steps.map((step) => h("li", {}, stepCard(workflow, step))));
}

/** @param {ViewContext} context */
export async function showLineage({ root, run, params, workflow }) {
  /** @type {Lineage} */
  const lineage = await getJson("api/run/lineage", { run, row: params.get("row"), path: params.get("path") });
  const title = [kindIcon("source"), lineage.group ? "Group" : "Input", h("small", {}, `${lineage.file} · ${lineage.source_guid}`)];
  setChildren(root, card(title, fieldList(lineage.group ?? lineage.source)), stepList(workflow, lineage.steps));
}
