// A workflow as it is written: its graph, each action's settings, and what the checks found.

import { fill, h } from "../dom.js";
import { count, text } from "../format.js";
import { graph } from "../graph.js";
import { icon, kindIcon } from "../icons.js";
import { badge, card, empty, facts } from "../widgets.js";

/** @param {Finding} it */
function finding(it) {
  return h(
    "div",
    { class: `notice ${it.severity === "error" ? "bad" : "warn"}` },
    h("strong", {}, it.message),
    h("small", {}, [it.code, it.place].filter(Boolean).join(" · ")),
    it.excerpt && h("pre", {}, it.excerpt),
    it.fix && h("span", {}, it.fix),
  );
}

/**
 * @param {Action} action
 * @param {Finding[]} findings
 */
function details({ name, kind, intent, detail, needs }, findings) {
  const part = (/** @type {string} */ title, /** @type {import("../dom.js").Child} */ body) =>
    h("div", {}, h("h3", {}, title), body);
  const flows = Object.entries(detail?.flows ?? {}).filter(([, fields]) => fields.length);
  return card(
    [kindIcon(kind), name, badge(kind)],
    intent && h("p", { class: "muted" }, intent),
    findings.map(finding),
    detail
      ? h(
          "div",
          { class: "columns" },
          h("div", { class: "stack" },
            facts(detail.facts),
            flows.length > 0 && part("Fields that flow in", facts(flows.map(([from, all]) => [`by ${from}`, all.join(", ")]))),
            h("details", {}, h("summary", {}, "Settings"), facts(Object.entries(detail.settings).map(([key, it]) => [key, text(it)])))),
          h("div", { class: "stack" },
            detail.prompt && part("Prompt", h("pre", {}, detail.prompt)),
            detail.schema && part("Schema", h("pre", {}, text(detail.schema)))),
        )
      : [facts([["after", needs.join(", ") || "the input"]]), h("p", { class: "muted" }, "The rest is shown once the workflow has no errors.")],
  );
}

/** @param {Scene} scene */
export function workflow({ root, workflow, params, signal, keep }) {
  const { actions, findings } = workflow;
  const named = new Map(actions.map((action) => [action.name, action]));
  const drawn = graph(actions, signal, (from, to) => named.get(to)?.detail?.flows[from] ?? []);
  const panel = h("div");
  const choose = (/** @type {Action} */ action) => {
    drawn.mark(action.name);
    fill(panel, details(action, action.findings.map((at) => findings[at])));
  };
  for (const action of actions) {
    const severities = action.findings.map((at) => findings[at].severity);
    const worst = severities.includes("error") ? "error" : severities[0];
    const onclick = () => {
      keep({ action: action.name });
      choose(action);
      panel.scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
    drawn.boxes.get(action.name)?.append(
      h("button", { type: "button", class: worst, title: action.name, onclick },
        h("b", {}, kindIcon(action.kind), h("span", {}, action.name), action.detail?.guarded && icon("guard"), worst && icon(worst)),
        h("small", {}, action.intent || action.kind)),
    );
  }
  const first = named.get(params.get("action") ?? "") ?? actions.find((it) => it.findings.length) ?? actions[0];
  if (first) choose(first);
  const verdict = workflow.valid ? badge("valid") : badge("failed", "has errors");
  fill(
    root,
    h("div", { class: "row" }, verdict, h("small", {}, `${count(actions.length, "action")} · ${workflow.path}`)),
    first ? [drawn.element, panel] : empty("No action could be read", "The findings below say why."),
    findings.length > (first?.findings.length ?? 0) && card(count(findings.length, "finding"), findings.map(finding)),
  );
}
