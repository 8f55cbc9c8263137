// The Changes view, which compares the outputs of the latest run with those of the run before,
// field by field.

import { getJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { formatNumber, shortRecordId } from "../format.js";
import { card, emptyState, notRunYet, pager, table } from "../widgets.js";

/**
 * @param {ViewContext} context
 * @param {ChangePage} page
 */
function countsTable({ link }, page) {
  const rows = page.actions.map(({ name, counts }) => [
    counts.changed > 0 ? h("a", { href: link("changes", { action: name }) }, name) : name,
    formatNumber(counts.changed),
    formatNumber(counts.same),
    formatNumber(counts.new),
    Object.entries(counts.fields).map(([field, times]) => `${field} (${formatNumber(times)})`).join(", "),
  ]);
  return table(["Action", "#Changed", "#Same", "#New", "Fields"], rows);
}

/**
 * @param {"del" | "ins"} tag
 * @param {unknown} value
 */
function valueCell(tag, value) {
  if (value === undefined) return h("span", { class: "muted" }, "absent");
  return h(tag, {}, typeof value === "string" ? value : JSON.stringify(value));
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
  const rows = page.rows.flatMap(({ row, change }) =>
    change.fields.filter(isWorthShowing).map(({ field, before, after }) => [
      h("a", { class: "id", href: link("lineage", { row }) }, shortRecordId(change.source_guid)),
      `${change.action}.${field}`,
      valueCell("del", before),
      valueCell("ins", after),
    ]),
  );
  return table(["Record", "Field", "Before", "After"], rows);
}

/** @param {ViewContext} context */
export async function showChanges(context) {
  const { root, run, params, link } = context;
  /** @type {RunOverview} */
  const overview = await getJson("api/run", { run });
  if (overview.actions.length === 0) return setChildren(root, notRunYet(context));

  setChildren(root, h("p", { class: "muted" }, "Comparing…"));
  const action = params.get("action");
  const offset = Number(params.get("offset"));
  /** @type {ChangePage} */
  const page = await getJson("api/run/changes", { run, action, offset });
  const goTo = (/** @type {number} */ newOffset) => {
    location.hash = link("changes", { action, offset: newOffset });
  };
  setChildren(
    root,
    card("Since the run before", countsTable(context, page)),
    page.total === 0
      ? emptyState("No output changed", "Edit a prompt and run again, and the differences are shown here.")
      : [card(action ? `Changes at ${action}` : "Changes", changesTable(context, page)), pager(page, offset, goTo)],
  );
}
