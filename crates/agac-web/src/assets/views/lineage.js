// One record from its input row on, with every prompt, reply and verdict.

import { ask } from "../api.js";
import { fill, h } from "../dom.js";
import { count, duration, money } from "../format.js";
import { kindIcon } from "../icons.js";
import { badge, card, fields, table } from "../widgets.js";

/** @param {Call} it */
function call(it) {
  const turn = it.turn && (it.sub_agent ? `Sub-agent ${it.sub_agent}, turn ${it.turn}` : `Turn ${it.turn}`);
  const title = turn || (it.kind === "judge" ? "Judge" : it.attempt > 1 ? `Reprompt, attempt ${it.attempt}` : it.kind === "repair" ? "Critique" : "First attempt");
  const costs = [it.model_name, count(it.input_tokens + it.output_tokens, "token")];
  if (it.latency_ms !== null) costs.push(duration(it.latency_ms));
  if (it.estimated_cost) costs.push(money(it.estimated_cost));
  const part = (/** @type {string} */ name, /** @type {string | null} */ said) =>
    said && h("div", {}, h("h3", {}, name), h("pre", {}, said));
  return h(
    "details",
    { class: "call", open: true },
    h("summary", {}, title, it.finish !== "complete" && badge("failed", it.finish.replace("_", " ")), h("small", {}, costs.join(" · "))),
    h("div", { class: "columns" },
      h("div", { class: "stack" }, part("System prompt", it.system_prompt ?? null), part("Prompt", it.compiled_prompt), part("Fields sent", it.llm_context)),
      h("div", { class: "stack" }, part("Reply", it.response_text), part("Error", it.error))),
    (it.tool_calls ?? []).map((use) =>
      h("div", { class: "columns" }, part(`Calls ${use.name}`, use.arguments || "{}"), part(use.is_error ? "Error" : "Result", use.result))),
  );
}

/** @param {Record<string, unknown>} output */
function result({ expect, ...rest }) {
  const verdict = /** @type {Verdict | undefined} */ (expect);
  if (typeof verdict?.overall_pass !== "boolean") return fields(expect === undefined ? rest : { ...rest, expect });
  const summary = h("summary", {}, "Verdict", badge(verdict.overall_pass ? "passed" : "failed"));
  const rules = (verdict.outcomes ?? []).map((it) => [badge(it.skipped ? "skipped" : it.passed ? "passed" : "failed"), it.id, it.severity, it.detail]);
  return [fields(rest), h("details", { open: true }, summary, table(["Outcome", "Rule", "Severity", "Detail"], rules))];
}

/**
 * @param {Workflow} workflow
 * @param {Passage[]} steps
 * @returns {HTMLElement}
 */
function passages(workflow, steps) {
  const items = steps.map((it) => {
    const kind = workflow.actions.find((action) => action.name === it.action)?.kind ?? "tool";
    const splits = it.splits.map((split, at) => {
      const body = h("div", { class: "stack" });
      const summary = h("summary", {}, `Record ${at + 1} of ${it.splits.length}`, h("small", {}, split.source_guid));
      const element = h("details", { open: it.splits.length <= 3 }, summary, body);
      // A record may split into thousands.
      const draw = () => body.childElementCount || fill(body, fields(split.output), passages(workflow, split.steps));
      element.addEventListener("toggle", draw);
      return element;
    });
    const shown = card(
      [kindIcon(kind), it.action, badge(it.disposition), it.outdated && badge("waiting", "edited since")],
      it.guard && h("p", { class: "muted" }, "Guard ", h("code", {}, it.guard.condition), ` ${it.guard.outcome}`),
      it.reason && it.guard?.outcome !== "stopped" && h("p", { class: ["failed", "exhausted"].includes(it.disposition) ? "notice bad" : "muted" }, it.reason),
      it.warnings.map((warning) => h("p", { class: "notice warn" }, warning)),
      it.output && result(it.output),
      it.calls.map(call),
      splits,
    );
    return h("li", {}, shown);
  });
  return h("ol", { class: "trail" }, items);
}

/** @param {Scene} scene */
export async function lineage({ root, run, params, workflow }) {
  /** @type {Lineage} */
  const record = await ask("api/run/lineage", { run, row: params.get("row"), path: params.get("path") });
  const title = [kindIcon("source"), "Input", h("small", {}, `${record.file} · ${record.source_guid}`)];
  fill(root, card(title, fields(record.source)), passages(workflow, record.steps));
}
