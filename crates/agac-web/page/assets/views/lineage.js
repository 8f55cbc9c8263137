// The Lineage view, which follows one record from its input row through each action, with every
// prompt, reply and verdict. For a group, it also lists the members.

import { getJson, pollSparingly } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatDecision, formatDuration, formatMoney, formatNumber, shortRecordId } from "../format.js";
import { kindIcon } from "../icons.js";
import { cellsView, userText, valueView } from "../values.js";
import { badge, card, errorNotice, pager, table } from "../widgets.js";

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
  return text && h("div", {}, h("h3", {}, heading), h("pre", {}, userText(text)));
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
  if (typeof verdict?.overall_pass !== "boolean") return valueView(expect === undefined ? fields : { ...fields, expect });
  const summary = h("summary", {}, "Verdict", badge(verdict.overall_pass ? "passed" : "failed"));
  const rows = (verdict.outcomes ?? []).map((rule) => [badge(ruleStatus(rule)), rule.id, rule.severity, userText(rule.detail ?? "")]);
  return [valueView(fields), h("details", { open: true }, summary, table(["Outcome", "Rule", "Severity", "Detail"], rows))];
}

/**
 * Shows the records that a step split its record into, each with its own later steps.
 * @param {Workflow} workflow
 * @param {LineageStep["splits"]} splits
 */
function splitDetails(workflow, splits) {
  return splits.map((split) => {
    const body = h("div", { class: "stack" });
    const summary = h("summary", {}, `Record ${formatNumber(split.number)} of ${formatNumber(split.out_of)}`, h("small", {}, split.source_guid));
    const details = h("details", { open: splits.length <= MAX_OPEN_SPLITS }, summary, body);
    // A record may split into thousands, so each is drawn only when it is first opened.
    details.addEventListener("toggle", () => {
      if (body.childElementCount === 0) setChildren(body, valueView(split.output), stepList(workflow, split.steps));
    });
    return details;
  });
}

/**
 * @param {Workflow} workflow
 * @param {LineageStep} step
 */
function stepCard(workflow, step) {
  const { guard, reason, disposition, decision } = step;
  const kind = workflow.actions.find((action) => action.name === step.action)?.kind ?? "tool";
  const hasFailed = disposition === "failed" || disposition === "exhausted";
  return card(
    [kindIcon(kind), step.action, badge(step.outdated ? "outdated" : disposition)],
    guard && h("p", { class: "muted" }, "Guard ", h("code", {}, guard.condition), ` ${guard.outcome}`),
    reason && guard?.outcome !== "stopped" && h("p", { class: hasFailed ? "notice bad" : "muted" }, userText(reason)),
    decision && h("div", {}, h("p", { class: "muted" }, formatDecision(decision)), h("p", { class: "prose" }, userText(decision.comment))),
    step.warnings.map((warning) => h("p", { class: "notice warn" }, userText(warning))),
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

/**
 * @param {ViewContext} context
 * @param {MemberPage} page
 * @param {(offset: number) => unknown} goTo
 */
function membersCard({ link }, page, goTo) {
  const rows = page.rows.map(({ id, row, path, source, outputs }) => [
    h("a", { class: "id", href: link("lineage", { row, path }) }, shortRecordId(id)),
    cellsView(source),
    outputs.flatMap(([action, output]) => [h("h3", {}, action), ...cellsView(output)]),
  ]);
  const members = h("div", { class: "records members" }, table(["Record", "Input", "Output before the group"], rows));
  return card(formatCount(page.total, "member"), page.total > 0 && [members, pager(page, goTo)]);
}

/** @param {Lineage} lineage */
function sourceCard({ group, file, source_guid, source }) {
  const title = [kindIcon("source"), group ? "Group" : "Input", h("small", {}, `${file} · ${source_guid}`)];
  return card(title, valueView(group ?? source));
}

/** @param {ViewContext} context */
export function showLineage(context) {
  const { root, run, params, signal } = context;
  const loadError = errorNotice();
  const sourceArea = h("div");
  const membersArea = h("div");
  const stepsArea = h("div");
  setChildren(root, loadError.element, sourceArea, membersArea, stepsArea);

  /** @param {number} offset */
  function goTo(offset) {
    context.updateParams({ offset });
    pollNow();
  }

  async function reload() {
    const row = params.get("row");
    /** @type {Lineage} */
    const lineage = await getJson("api/run/lineage", { run, row, path: params.get("path") });
    redrawIfChanged(sourceArea, { ...lineage, steps: null }, () => sourceCard(lineage));
    if (lineage.group) {
      /** @type {MemberPage} */
      const members = await getJson("api/run/members", { run, row, offset: params.get("offset") });
      redrawIfChanged(membersArea, members, () => membersCard(context, members, goTo));
    }
    redrawIfChanged(stepsArea, lineage.steps, () => stepList(context.workflow, lineage.steps));
  }

  const pollNow = pollSparingly(signal, reload, loadError.show);
}
