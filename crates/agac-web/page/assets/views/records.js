// The Records view, which is a table of one action's records. The server searches, filters and
// pages them, and the filters are kept in the address.

import { getJson, poll } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatDecision, formatNumber, shortRecordId, statusStyle } from "../format.js";
import { icon } from "../icons.js";
import { countFailures } from "../run/progress.js";
import { cellsView, userText, withMarks } from "../values.js";
import { badge, emptyState, errorNotice, linkButton, notRunYet, pager, select, table } from "../widgets.js";

/** @type {Outcome[]} The outcomes that the filter offers after successes and failures. */
const OTHER_OUTCOMES = ["filtered", "passthrough", "sent_elsewhere", "not_needed", "unprocessed", "deferred"];
const BUSY_POLL_MS = 1000;
const IDLE_POLL_MS = 2000;

/**
 * @param {ViewContext} context
 * @param {RecordPage} page
 */
function recordsTable({ link }, page) {
  const rows = page.rows.map((record) => {
    const href = link("lineage", { row: record.row, path: record.path });
    const id = h("div", { class: "stack tight" }, h("a", { class: "id", href }, shortRecordId(record.id)), badge(record.outcome));
    const isSuperseded = record.outcome === "outdated" || record.outcome === "pending";
    const members = record.members !== null && h("a", { href }, `Show ${formatCount(record.members, "member")}`);
    const output = [
      h("div", { class: isSuperseded && "superseded" }, cellsView(record.output)),
      record.outputs > 1 && h("small", {}, `The first of ${formatNumber(record.outputs)} outputs`),
      h("p", { class: "muted prose" }, userText(record.reason ?? "")),
      record.decision && h("small", {}, formatDecision(record.decision)),
    ];
    return [id, [...cellsView(record.source), members], output];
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
function outcomeOptions(action, selected) {
  const { tally, outdated } = action;
  const outcomes = [
    { value: "success", label: "ok", count: tally.success },
    { value: "failures", label: "failed", count: countFailures(action) },
    ...OTHER_OUTCOMES.map((value) => ({ value, label: statusStyle(value).label, count: tally[value] })),
    { value: "outdated", label: "outdated", count: outdated },
    { value: "pending", label: "pending", count: tally.pending - outdated },
  ];
  return outcomes.filter(({ value, count }) => count > 0 || value === selected).map(countedOption);
}

/**
 * @param {ViewContext} context
 * @param {RecordPage} page
 * @param {(changes: Params) => void} changeFilter
 */
function resultsView(context, page, changeFilter) {
  const isFiltered = ["q", "outcome", "cause"].some((name) => context.params.get(name));
  const showAll = linkButton("Show all records", () => changeFilter({ q: null, outcome: null, cause: null }));
  const nothing = isFiltered ? emptyState("No record matches", showAll) : emptyState("No record has reached this action");
  return [
    !page.searched_all && h("p", { class: "notice warn" }, "This run is too large to search whole here. Export it with agac records."),
    page.total === 0 ? nothing : [recordsTable(context, page), pager(page, (offset) => changeFilter({ offset }))],
  ];
}

/** @param {ViewContext} context */
export function showRecords(context) {
  const { root, run, params, signal } = context;
  const param = (/** @type {string} */ name) => params.get(name) ?? "";
  const search = h("input", { type: "search", "aria-label": "Search", placeholder: 'Search for words, "a phrase" or an id', value: param("q") });
  search.addEventListener("input", () => changeFilter({ q: search.value }));
  const filters = h("div", { class: "row" });
  const filterNotice = h("p", { class: "notice warn" });
  const results = h("div", { class: "stack" });
  const loadError = errorNotice();
  const toolbar = h("div", { class: "row", hidden: true }, filters, h("label", { class: "search grow" }, icon("search"), search));
  setChildren(root, toolbar, loadError.element, filterNotice, results);

  /**
   * Applies `changes`, and goes back to the first page unless they name another.
   * @param {Params} changes
   */
  function changeFilter(changes) {
    context.updateParams({ offset: null, ...changes });
    if (search.value !== param("q")) search.value = param("q");
    setChildren(filterNotice);
    pollNow();
  }

  /**
   * @param {ActionProgress[]} actions
   * @param {ActionProgress} current
   */
  function filterMenus(actions, current) {
    const outcomes = outcomeOptions(current, param("outcome"));
    const causes = current.causes.map(({ id, cause, count }) => countedOption({ value: id, label: withMarks(cause), count }));
    return [
      select("Action", actions.map(({ name }) => [name, name]), current.name, (action) => changeFilter({ action, cause: null })),
      select("Outcome", [["", "Any outcome"], ...outcomes], param("outcome"), (outcome) => changeFilter({ outcome })),
      causes.length > 0 && select("Cause", [["", "Any cause"], ...causes], param("cause"), (cause) => changeFilter({ cause })),
    ];
  }

  /** The filter that the menus were last drawn for. */
  let drawnChoice = "";

  async function reload() {
    /** @type {RunOverview} */
    const { actions, busy } = await getJson("api/run", { run });
    toolbar.hidden = actions.length === 0;
    if (actions.length === 0) {
      redrawIfChanged(results, null, () => notRunYet(context));
      return IDLE_POLL_MS;
    }
    const action = actions.find(({ name }) => name === param("action")) ?? actions[0];
    const filter = { action: action.name, outcome: param("outcome"), cause: param("cause"), q: param("q"), offset: param("offset") };
    /** @type {RecordPage} */
    const page = await getJson("api/run/records", { run, ...filter });
    if (page.is_cause_gone && filter.cause === param("cause")) {
      changeFilter({ cause: null });
      setChildren(filterNotice, "No record fails for that cause any more, so that filter has been removed.");
      return 0;
    }
    redrawIfChanged(results, [page, filter], () => resultsView(context, page, changeFilter));
    // Redrawing would close an open menu, so while one has focus it waits for the filter to change.
    const chosen = JSON.stringify([action.name, filter.outcome, filter.cause]);
    if (!filters.matches(":focus-within") || drawnChoice !== chosen) {
      drawnChoice = chosen;
      redrawIfChanged(filters, [action, chosen], () => filterMenus(actions, action));
    }
    return page.stale || busy ? BUSY_POLL_MS : IDLE_POLL_MS;
  }

  const pollNow = poll(signal, reload, loadError.show);
}
