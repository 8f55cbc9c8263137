// The Run view, which follows a run as it goes on: its controls, its progress on the graph, its
// failures, its charts and its history. A stepped run advances only when the user says so, and is
// the only kind whose overview has `stepping`.

import { getJson, poll, postJson } from "../api.js";
import { callCharts } from "../charts.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatDuration, formatMoney, formatNumber, formatTime, statusStyle, sum } from "../format.js";
import { workflowGraph } from "../graph.js";
import { kindIcon } from "../icons.js";
import { badge, button, card, emptyState, errorNotice, fieldList, progressBar, table } from "../widgets.js";

/** @typedef {(route: "command" | "cancel", body: object) => unknown} SendControl */

const BUSY_POLL_MS = 500;
const IDLE_POLL_MS = 1500;
/** After these exit codes, the rest of the view says what happened, so the job's output is not shown. */
const EXPECTED_EXIT_CODES = [0, 3, 4, 130];

const countFailures = (/** @type {ActionProgress} */ { tally }) => tally.failed + tally.exhausted;
const failedTasks = (/** @type {Stepping | null} */ stepping) => stepping?.tasks.filter((task) => task.status === "failed") ?? [];

/**
 * Builds the content of an action's box in the graph.
 * @param {ViewContext} context
 * @param {ActionProgress} action
 * @param {string} status
 */
function actionBox({ workflow, link }, action, status) {
  const { tally, name } = action;
  const total = sum(Object.values(tally));
  const finished = total - tally.pending - tally.deferred;
  const failed = countFailures(action);
  const skipped = finished - tally.success - failed;
  const kind = workflow.actions.find((defined) => defined.name === name)?.kind ?? "tool";
  const { label, tone } = statusStyle(status);
  const fraction = h("span", {}, `${formatNumber(finished)} / ${formatNumber(total)}`);
  return h(
    "a",
    { href: link(status === "awaiting_review" ? "review" : "records", { action: name }), class: tone, title: name },
    h("b", {}, kindIcon(kind), h("span", {}, name)),
    progressBar({ good: tally.success, bad: failed, quiet: skipped, warn: tally.deferred, none: tally.pending }),
    h("small", { class: "ends" }, fraction, failed > 0 ? `${formatNumber(failed)} failed` : label),
  );
}

/**
 * @param {Workflow} workflow
 * @param {RunOverview} overview
 * @param {SendControl} send
 */
function controlButtons(workflow, { busy, stopping, stepping, actions }, send) {
  if (busy) return [button("stop", "Cancel", () => send("cancel", {}), { disabled: stopping })];
  const sendCommand = (/** @type {string} */ command) => send("command", { command });
  const primary = { class: "primary", disabled: !workflow.valid };
  if (!stepping) {
    return [
      button("play", "Run", () => sendCommand("run"), primary),
      actions.some(countFailures) && button("retry", "Retry failed", () => sendCommand("retry")),
      button("step", "Start a stepped run", () => sendCommand("start"), { disabled: !workflow.valid }),
    ];
  }
  if (stepping.status === "completed" || stepping.status === "cancelled") return [];

  const cancel = button("cross", "Cancel run", () => {
    if (confirm("End this run permanently?")) send("cancel", { for_good: true });
  });
  const skips = failedTasks(stepping).map(({ nodeId }) =>
    button("right", `Skip ${nodeId}`, () => send("command", { command: "skip", action: nodeId })),
  );
  if (skips.length > 0) return [button("retry", "Retry", () => sendCommand("retry"), primary), ...skips, cancel];
  return [
    button("step", "Next step", () => sendCommand("step"), primary),
    button("play", "Run to the end", () => sendCommand("run")),
    cancel,
  ];
}

/** @param {RunOverview} overview */
function runStatusBadge({ busy, stopping, stepping, history }) {
  if (busy) return badge("running", stopping ? "stopping" : "running");
  // No process works on the stepped run, so it is between two steps.
  if (stepping?.status === "running") return badge("ready");
  return badge(stepping?.status ?? history[0]?.ending ?? "not run yet");
}

/**
 * @param {ViewContext} context
 * @param {RunOverview} overview
 * @param {SendControl} send
 */
function toolbar({ mayOperate, workflow }, overview, send) {
  const { stepping, actions } = overview;
  return [
    h("span", { role: "status" }, runStatusBadge(overview)),
    stepping && h("small", {}, `Step ${stepping.step} of ${stepping.total}`),
    actions.some((action) => action.fake) && badge("waiting", "fake answers"),
    !workflow.valid && badge("failed", "the workflow has errors"),
    h("span", { class: "grow" }),
    mayOperate && controlButtons(workflow, overview, send),
  ];
}

/**
 * @param {ViewContext} context
 * @param {ActionProgress[]} actions
 */
function failuresCard({ link }, actions) {
  const causes = actions.flatMap((action) => action.causes.map((cause) => ({ action: action.name, ...cause })));
  causes.sort((left, right) => right.count - left.count);
  const rows = causes.map(({ action, id, count, cause, detail, hint }) => [
    h("a", { href: link("records", { action, cause: id }) }, formatNumber(count)),
    action,
    h("div", { class: "stack tight" }, h("strong", {}, cause), detail && h("pre", {}, detail), hint && h("small", {}, hint)),
  ]);
  return rows.length > 0 && card("Failures by cause", table(["#Records", "Action", "Cause"], rows));
}

/**
 * @param {ViewContext} context
 * @param {RunOverview} overview
 */
function problemNotices(context, { job, stepping, actions }) {
  const hasJobFailed = job?.exit_code != null && !EXPECTED_EXIT_CODES.includes(job.exit_code);
  const warnings = actions.flatMap((action) =>
    Object.entries(action.warnings).map(([text, count]) =>
      h("p", { class: "notice warn" }, `${action.name}, ${formatCount(count, "record")}: ${text}`),
    ),
  );
  return [
    hasJobFailed && h("pre", { class: "notice bad" }, job.output),
    failedTasks(stepping).map((task) => h("pre", { class: "notice bad" }, `${task.nodeId}: ${task.error}`)),
    failuresCard(context, actions),
    warnings,
  ];
}

/**
 * Lists the commands that have worked on the run. One that made calls can be chosen for the charts.
 * @param {RunOverview} overview
 * @param {(invocation: number) => void} chartInvocation
 */
function historyCard({ history, chart }, chartInvocation) {
  const rows = history.map(({ id, command, started, finished, ending, bill: usage }) => {
    const time = formatTime(started);
    const madeCalls = usage.calls + usage.errors > 0;
    const attributes = { class: "link", "aria-pressed": String(id === chart?.invocation), onclick: () => chartInvocation(id) };
    return [
      madeCalls ? h("button", attributes, time) : time,
      command,
      badge(ending),
      finished ? formatDuration(Date.parse(finished) - Date.parse(started)) : "",
      formatNumber(usage.calls),
      formatNumber(usage.input + usage.output),
      formatMoney(usage.cost),
    ];
  });
  return rows.length > 0 && card("History", table(["Started", "Command", "Result", "#Took", "#Calls", "#Tokens", "#Cost"], rows));
}

/** @param {ViewContext} context */
export function showRun(context) {
  const { root, run, params, signal } = context;
  const toolbarArea = h("div", { class: "row" });
  const controlError = errorNotice();
  const loadError = errorNotice();
  const graphArea = h("div");
  const problemsArea = h("div", { class: "stack" });
  const chartsArea = h("div");
  const stateArea = h("div");
  const historyArea = h("div");
  setChildren(root, toolbarArea, controlError.element, loadError.element, graphArea, problemsArea, chartsArea, stateArea, historyArea);
  /** @type {Map<string, HTMLElement>} The graph's boxes, by the name of their action. */
  let boxes = new Map();

  /**
   * @param {"command" | "cancel"} route
   * @param {object} body
   */
  async function sendControl(route, body) {
    try {
      /** @type {{run?: string}} */
      const response = await postJson(`api/run/${route}`, body, { run });
      // Starting a stepped run gives its id, and the view moves to it.
      if (response.run && response.run !== run) location.hash = context.link("run", { run: response.run });
      controlError.show(null);
    } catch (error) {
      controlError.show(error);
    }
    pollNow();
  }

  /** @param {number} invocation */
  function chartInvocation(invocation) {
    context.updateParams({ invocation });
    pollNow();
  }

  /** @param {RunOverview} overview */
  function drawGraph({ actions, busy, stepping }) {
    const isStarting = busy && actions.length === 0;
    const shape = actions.map((action) => [action.name, action.needs]);
    redrawIfChanged(graphArea, [shape, isStarting], () => {
      if (isStarting) return emptyState("Starting", "The input is being read.");
      if (actions.length === 0) {
        return emptyState("Nothing has run yet", "Start it here, or with ", h("code", {}, `agac run -a ${run}`), ".");
      }
      const graph = workflowGraph(actions, signal);
      boxes = graph.boxes;
      return graph.element;
    });
    for (const action of actions) {
      // A stepped run has its own status for each action, but only `action.status` says what a
      // waiting action waits for.
      const taskStatus = stepping?.tasks.find((task) => task.nodeId === action.name)?.status;
      const status = taskStatus && taskStatus !== "waiting" ? taskStatus : action.status;
      const box = boxes.get(action.name);
      if (box) redrawIfChanged(box, [action.tally, status], () => actionBox(context, action, status));
    }
  }

  async function reload() {
    /** @type {RunOverview} */
    const overview = await getJson("api/run", { run, invocation: params.get("invocation") });
    const { actions, busy, stopping, stepping, job, chart, state, history } = overview;
    const flags = actions.map((action) => [countFailures(action) > 0, action.fake]);
    redrawIfChanged(toolbarArea, [busy, stopping, stepping, flags, history[0]?.ending], () => toolbar(context, overview, sendControl));
    drawGraph(overview);
    const problems = actions.map((action) => [action.causes, action.warnings]);
    redrawIfChanged(problemsArea, [job, stepping, problems], () => problemNotices(context, overview));
    redrawIfChanged(chartsArea, chart, () => chart && callCharts(chart));
    redrawIfChanged(stateArea, state, () => Object.keys(state).length > 0 && card("State", fieldList(state)));
    redrawIfChanged(historyArea, [history, chart?.invocation], () => historyCard(overview, chartInvocation));
    return busy || overview.stale ? BUSY_POLL_MS : IDLE_POLL_MS;
  }

  const pollNow = poll(signal, reload, loadError.show);
}
