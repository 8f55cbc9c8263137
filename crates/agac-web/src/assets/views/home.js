// All the workflows, with how each last ran.

import { IS_STATIC } from "../api.js";
import { h } from "../dom.js";
import { count, when } from "../format.js";
import { badge, empty } from "../widgets.js";

/**
 * @param {Workflow[]} workflows
 * @param {RunSummary[]} runs The latest first.
 * @param {(view: string, params: Params) => string} address
 */
export function home(workflows, runs, address) {
  const tiles = workflows.map(({ name, description, actions, findings, valid }) => {
    const own = runs.filter((it) => it.workflow === name);
    const [last, review] = [own[0], own.find((it) => it.reviews > 0)];
    const errors = findings.filter((it) => it.severity === "error").length;
    const view = review ? "review" : last && valid ? "run" : "workflow";
    const run = (review ?? last)?.stepped ? (review ?? last).run : null;
    return h(
      "a",
      { class: "card tile", href: address(view, { workflow: name, run }) },
      h("h2", {}, name),
      h("p", { class: "muted" }, description || count(actions.length, "action")),
      h(
        "div",
        { class: "row" },
        !valid && badge("failed", count(errors, "error")),
        valid && findings.length > 0 && badge("waiting", count(findings.length, "warning")),
        review ? badge("waiting", `${count(review.reviews, "record")} to review`) : last && badge(last.status),
        h("small", {}, last?.at ? when(last.at) : IS_STATIC ? count(actions.length, "action") : "Not run yet"),
      ),
    );
  });
  const none = empty("There are no workflows yet", h("code", {}, "agac init ."), " writes one in this project.");
  return [h("h1", {}, "Workflows"), tiles.length ? h("div", { class: "tiles" }, tiles) : none];
}
