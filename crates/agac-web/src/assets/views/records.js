// One action's records, searched, filtered and paged by the server.

import { ask, poll } from "../api.js";
import { fill, h, refresh } from "../dom.js";
import { meaning, number } from "../format.js";
import { icon } from "../icons.js";
import { alarm, badge, empty, facts, notRun, pager, select, table } from "../widgets.js";

/** @type {Outcome[]} */
const OTHERS = ["filtered", "passthrough", "sent_elsewhere", "unprocessed", "deferred", "pending"];

/**
 * @param {Scene} scene
 * @param {RecordPage} page
 */
function rows({ link }, page) {
  const cells = page.rows.map((it) => [
    h("div", { class: "stack tight" }, h("a", { class: "id", href: link("lineage", { row: it.row, path: it.path }) }, it.id.slice(0, 8)), badge(it.outcome)),
    facts(it.source),
    [facts(it.output), it.outputs > 1 && h("small", {}, `The first of ${number(it.outputs)} outputs`), h("span", { class: "muted" }, it.reason)],
  ]);
  return h("div", { class: "card records" }, table(["Record", "Input", "Output"], cells));
}

/** @param {Scene} scene */
export async function records(scene) {
  const { root, run, params, signal } = scene;
  /** @type {Overview} */
  let now = await ask("api/run", { run });
  if (now.actions.length === 0) return fill(root, notRun(scene));
  const get = (/** @type {string} */ name) => params.get(name) ?? "";
  const current = () => now.actions.find((it) => it.name === get("action")) ?? now.actions[0];
  const change = (/** @type {Params} */ more) => {
    scene.keep({ offset: null, ...more });
    wake();
  };
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search inputs, outputs and ids", value: get("q") });
  search.addEventListener("input", () => change({ q: search.value }));
  const [filters, body, trouble] = [h("div", { class: "row" }), h("div", { class: "stack" }), alarm()];
  fill(root, h("div", { class: "row" }, filters, h("label", { class: "search grow" }, icon("search"), search)), trouble.element, body);

  const drawFilters = () => {
    const { name, tally, causes } = current();
    /** @type {[string, string, number][]} */
    const counted = [["success", "ok", tally.success], ["failures", "failed", tally.failed + tally.exhausted]];
    for (const it of OTHERS) counted.push([it, meaning(it)[0], tally[it]]);
    const pairs = (/** @type {[string, string, number][]} */ all) =>
      all.map(([value, words, amount]) => /** @type {Pair} */ ([value, `${words} (${number(amount)})`]));
    const outcomes = pairs(counted.filter(([value, , amount]) => amount > 0 || value === get("outcome")));
    const reasons = pairs(causes.map((it) => [String(it.id), it.cause, it.count]));
    return [
      select("Action", now.actions.map((it) => [it.name, it.name]), name, (action) => change({ action, cause: null })),
      select("Outcome", [["", "Any outcome"], ...outcomes], get("outcome"), (outcome) => change({ outcome })),
      causes.length > 0 && select("Cause", [["", "Any cause"], ...reasons], get("cause"), (cause) => change({ cause })),
    ];
  };
  const look = async () => {
    const filter = { action: current().name, outcome: get("outcome"), cause: get("cause"), q: get("q"), offset: get("offset") };
    /** @type {RecordPage} */
    const page = await ask("api/run/records", { run, ...filter });
    refresh(body, [page, filter], () => [
      !page.searched_all && h("p", { class: "notice warn" }, "This run is too large to search whole here. Export it with agac records."),
      page.total === 0 ? empty("No record matches", "Try other words, or another filter.") : rows(scene, page),
      page.total > 0 && pager(page, Number(filter.offset), (offset) => change({ offset })),
    ]);
    // An open list would close.
    if (!filters.matches(":focus-within") || filters.dataset["action"] !== filter.action) {
      filters.dataset["action"] = filter.action;
      refresh(filters, [current(), filter.outcome, filter.cause], drawFilters);
    }
    return page.stale || now.busy ? 1000 : 3000;
  };
  const wake = poll(signal, look, trouble.show);
  poll(signal, async () => ((now = await ask("api/run", { run })), 3000), () => {});
}
