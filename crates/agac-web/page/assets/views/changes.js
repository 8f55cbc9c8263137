// The Changes view, which compares the outputs of the latest run with those of the run before,
// field by field.

import { getJson, pollSparingly } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatNumber, shortRecordId, sum } from "../format.js";
import { valueView } from "../values.js";
import { card, emptyState, errorNotice, notRunYet, pager, table } from "../widgets.js";

/**
 * @param {ViewContext} context
 * @param {ChangePage} page
 */
function countsTable({ link }, page) {
  const rows = page.actions.map(({ name, counts }) => [
    counts.changed + counts.removed > 0 ? h("a", { href: link("changes", { action: name }) }, name) : name,
    ...[counts.changed, counts.same, counts.new, counts.removed, counts.waiting].map(formatNumber),
    h("div", { class: "changed-fields" }, Object.entries(counts.fields).map(([field, times]) => `${field} (${formatNumber(times)})`).join(", ")),
  ]);
  return table(["Action", "#Changed", "#Same", "#New", "#Removed", "#Not done yet", "Fields"], rows);
}

/**
 * @param {"del" | "ins"} tag
 * @param {unknown} value
 */
function valueCell(tag, value) {
  return value === undefined ? h("span", { class: "muted" }, "absent") : h(tag, {}, valueView(value));
}

/**
 * The `expect` field holds the verdict of the output's checks. A change in which that field only
 * appeared or disappeared with its record is not worth showing.
 * @param {FieldChange} change
 */
function isWorthShowing(change) {
  return change.field !== "expect" || ("before" in change && "after" in change);
}

/**
 * @param {ViewContext} context
 * @param {ChangePage} page
 */
function changesTable({ link }, page) {
  const rows = page.rows.flatMap(({ row, path, change }) =>
    change.fields.filter(isWorthShowing).map(({ field, before, after }) => [
      h(row ? "a" : "span", { class: "id", href: row && link("lineage", { row, path }) }, shortRecordId(change.source_guid)),
      `${change.action}.${field}`,
      valueCell("del", before),
      valueCell("ins", after),
    ]),
  );
  return h("div", { class: "changes" }, table(["Record", "Field", "Before", "After"], rows));
}

/**
 * @param {ViewContext} context
 * @param {ChangePage} page
 */
function changesView(context, page) {
  const { params, link } = context;
  const action = params.get("action");
  const waiting = sum(page.actions.map(({ counts }) => counts.waiting));
  const allActions = action && h("a", { href: link("changes") }, "Show all actions");
  const goTo = (/** @type {number} */ offset) => {
    location.hash = link("changes", { action, offset });
  };
  const advice = waiting > 0 ? `${formatCount(waiting, "result")} may yet.` : "Edit a prompt and run again, and the differences are shown here.";
  return [
    card("Since the run before", countsTable(context, page)),
    page.total === 0
      ? emptyState("No output changed", allActions || advice)
      : [card([action ? `Changes at ${action}` : "Changes", h("small", {}, allActions)], changesTable(context, page)), pager(page, goTo)],
  ];
}

/** @param {ViewContext} context */
export function showChanges(context) {
  const { root, run, params, signal } = context;
  const loadError = errorNotice();
  const results = h("div", { class: "stack" }, h("p", { class: "muted" }, "Comparing…"));
  setChildren(root, loadError.element, results);
  /** How the run stood at the last comparison. It is compared again only after it has moved on. */
  let comparedState = "";

  async function reload() {
    /** @type {RunOverview} */
    const { actions, history, busy } = await getJson("api/run", { run });
    if (actions.length === 0) return redrawIfChanged(results, null, () => notRunYet(context));
    const state = JSON.stringify([history[0], busy]);
    if (state === comparedState && !busy) return;
    /** @type {ChangePage} */
    const page = await getJson("api/run/changes", { run, action: params.get("action"), offset: params.get("offset") });
    comparedState = state;
    redrawIfChanged(results, page, () => changesView(context, page));
  }

  pollSparingly(signal, reload, loadError.show);
}
