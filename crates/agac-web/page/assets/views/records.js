// The Records view, which is a table of one action's records. The server searches, filters and
// pages them, and the filters are kept in the address.

import { getJson, poll } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatNumber, shortRecordId, statusStyle } from "../format.js";
import { icon } from "../icons.js";
import { badge, definitionList, emptyState, errorNotice, notRunYet, pager, select, table } from "../widgets.js";

/** @type {Outcome[]} The outcomes that the filter offers after successes and failures. */
const OTHER_OUTCOMES = ["filtered", "passthrough", "sent_elsewhere", "not_needed", "unprocessed", "deferred", "pending"];
const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 3000;

/**
 * @param {ViewContext} context
 * @param {RecordPage} page
 */
function recordsTable({ link }, page) {
  const rows = page.rows.map((record) => {
    const href = link("lineage", { row: record.row, path: record.path });
    const id = h("div", { class: "stack tight" }, h("a", { class: "id", href }, shortRecordId(record.id)), badge(record.outcome));
    const output = [
      definitionList(record.output),
      record.outputs > 1 && h("small", {}, `The first of ${formatNumber(record.outputs)} outputs`),
      h("span", { class: "muted" }, record.reason),
    ];
    return [id, definitionList(record.source), output];
  });
  return h("div", { class: "card records" }, table(["Record", "Input", "Output"], rows));
}

/**
 * @param {{value: string, label: string, count: number}} option
 * @returns {Pair}
 */
function countedOption({ value, label, count }) {
  return [value, `${label} (${formatNumber(count)})`];
}

/**
 * Lists the outcomes that some record has, and the selected one even if none has it.
 * @param {ActionProgress} action
 * @param {string} selected
 */
function outcomeOptions({ tally }, selected) {
  const outcomes = [
    { value: "success", label: "ok", count: tally.success },
    { value: "failures", label: "failed", count: tally.failed + tally.exhausted },
    ...OTHER_OUTCOMES.map((value) => ({ value, label: statusStyle(value).label, count: tally[value] })),
  ];
  return outcomes.filter(({ value, count }) => count > 0 || value === selected).map(countedOption);
}

/** @param {ViewContext} context */
export async function showRecords(context) {
  const { root, run, params, signal } = context;
  /** @type {RunOverview} */
  let overview = await getJson("api/run", { run });
  if (overview.actions.length === 0) return setChildren(root, notRunYet(context));

  const param = (/** @type {string} */ name) => params.get(name) ?? "";
  const currentAction = () => overview.actions.find(({ name }) => name === param("action")) ?? overview.actions[0];
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search inputs, outputs and ids", value: param("q") });
  search.addEventListener("input", () => changeFilter({ q: search.value }));
  const filters = h("div", { class: "row" });
  const results = h("div", { class: "stack" });
  const loadError = errorNotice();
  const toolbar = h("div", { class: "row" }, filters, h("label", { class: "search grow" }, icon("search"), search));
  setChildren(root, toolbar, loadError.element, results);

  /**
   * Applies `changes`, and goes back to the first page unless they name another.
   * @param {Params} changes
   */
  function changeFilter(changes) {
    context.updateParams({ offset: null, ...changes });
    pollNow();
  }

  function filterMenus() {
    const current = currentAction();
    /** @type {Pair[]} */
    const actions = overview.actions.map(({ name }) => [name, name]);
    const outcomes = outcomeOptions(current, param("outcome"));
    const causes = current.causes.map(({ id, cause, count }) => countedOption({ value: String(id), label: cause, count }));
    return [
      select("Action", actions, current.name, (action) => changeFilter({ action, cause: null })),
      select("Outcome", [["", "Any outcome"], ...outcomes], param("outcome"), (outcome) => changeFilter({ outcome })),
      causes.length > 0 && select("Cause", [["", "Any cause"], ...causes], param("cause"), (cause) => changeFilter({ cause })),
    ];
  }

  async function reloadRecords() {
    const action = currentAction().name;
    const filter = { action, outcome: param("outcome"), cause: param("cause"), q: param("q"), offset: param("offset") };
    /** @type {RecordPage} */
    const page = await getJson("api/run/records", { run, ...filter });
    redrawIfChanged(results, [page, filter], () => [
      !page.searched_all && h("p", { class: "notice warn" }, "This run is too large to search whole here. Export it with agac records."),
      page.total === 0 ? emptyState("No record matches", "Try other words, or another filter.") : recordsTable(context, page),
      page.total > 0 && pager(page, Number(filter.offset), (offset) => changeFilter({ offset })),
    ]);
    // Redrawing would close an open menu, so skip it while one has focus, unless the action
    // changed.
    if (!filters.matches(":focus-within") || filters.dataset["action"] !== action) {
      filters.dataset["action"] = action;
      redrawIfChanged(filters, [currentAction(), filter.outcome, filter.cause], filterMenus);
    }
    return page.stale || overview.busy ? BUSY_POLL_MS : IDLE_POLL_MS;
  }

  async function reloadOverview() {
    overview = await getJson("api/run", { run });
    return IDLE_POLL_MS;
  }

  const pollNow = poll(signal, reloadRecords, loadError.show);
  poll(signal, reloadOverview, () => {});
}
