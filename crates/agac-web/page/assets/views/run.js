// The Run view, which follows a run as it goes on: its controls, its progress on the graph, its
// failures, its charts and its history. A stepped run advances only when the user says so, and is
// the only kind whose overview has `stepping`. The parts of the view are in `run/`.

import { getJson, poll, postJson } from "../api.js";
import { callCharts } from "../charts.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatDuration, formatMoney, formatNumber, formatTime } from "../format.js";
import { toolbar, toolbarState } from "../run/controls.js";
import { failuresCard, problemNotices, remarkNotices, resultRemarks, runProblems } from "../run/notices.js";
import { countFailures, progressGraph } from "../run/progress.js";
import { StateCard } from "../run/state.js";
import { badge, card, errorNotice, linkButton, table } from "../widgets.js";

const BUSY_POLL_MS = 500;
const IDLE_POLL_MS = 1500;
/** These commands take the keys that the state's card holds. */
const STATE_COMMANDS = ["run", "start", "state"];
const KEYS_NOT_SET = "The keys under State are not set yet. Press Set, or remove them.";

/**
 * Lists the commands that have worked on the run. One that made calls can be chosen for the charts.
 * @param {RunOverview} overview
 * @param {(invocation: number | null) => void} chartInvocation
 */
function historyCard({ history, chart }, chartInvocation) {
  const rows = history.map(({ id, command, started, finished, ending, bill: usage }) => {
    const time = formatTime(started);
    const madeCalls = usage.calls + usage.errors > 0;
    const attributes = { "aria-pressed": String(id === chart?.invocation) };
    return [
      madeCalls ? linkButton(time, () => chartInvocation(id), attributes) : time,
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

/** @param {RunOverview} overview */
function chartsSection({ chart, history }) {
  if (!chart) return null;
  const charted = history.find(({ id }) => id === chart.invocation);
  const caption = charted && h("h3", {}, `Model calls of the command started ${formatTime(charted.started)}`);
  return [caption, callCharts(chart)];
}

/** @param {ViewContext} context */
export function showRun(context) {
  const { root, run, params, signal } = context;
  const toolbarArea = h("div", { class: "row" });
  const controlError = errorNotice();
  const loadError = errorNotice();
  const problemsArea = h("div", { class: "stack" });
  const stateCard = new StateCard(context, () => sendControl("command", { command: "state" }));
  const graph = progressGraph(context);
  const failuresArea = h("div");
  const remarksArea = h("div", { class: "stack" });
  const chartsArea = h("div");
  const historyArea = h("div");
  const errors = [controlError.element, loadError.element];
  setChildren(root, toolbarArea, errors, problemsArea, stateCard.element, graph.element, failuresArea, remarksArea, chartsArea, historyArea);
  let isSending = false;
  let isStepped = false;
  /** The run's status and latest command. `controlError` is shown only until they change. */
  let runStage = "";
  let runStageAtError = "";

  /**
   * @param {"command" | "cancel"} route
   * @param {{command?: string}} body
   */
  async function sendControl(route, body) {
    if (isSending) return;
    isSending = true;
    const setsState = isStepped ? body.command === "state" : STATE_COMMANDS.includes(body.command ?? "");
    try {
      if (route === "command" && isStepped && !setsState && stateCard.hasTypedKeys) throw new Error(KEYS_NOT_SET);
      /** @type {{run?: string}} */
      const response = await postJson(`api/run/${route}`, setsState ? { ...body, set: stateCard.assignments() } : body, { run });
      controlError.show(null);
      if (setsState) stateCard.markSent();
      context.updateParams({ invocation: null });
      // Starting a stepped run gives its id, and the view moves to it.
      if (response.run && response.run !== run && !signal.aborted) location.hash = context.link("run", { run: response.run });
      // The buttons stay off until they have been drawn for the run as it is now.
      await reload().catch(loadError.show);
    } catch (error) {
      controlError.show(error);
      runStageAtError = runStage;
    }
    isSending = false;
    pollNow();
  }

  /** @param {number | null} invocation */
  function chartInvocation(invocation) {
    context.updateParams({ invocation });
    pollNow();
  }

  /** @param {RunOverview} overview */
  function draw(overview) {
    const { actions, chart, history } = overview;
    runStage = `${overview.status} ${history[0]?.started}`;
    isStepped = overview.stepping !== null;
    if (runStage !== runStageAtError) controlError.show(null);
    redrawIfChanged(toolbarArea, toolbarState(context.workflow, overview), () => toolbar(context, overview, sendControl));
    const problems = runProblems(overview);
    redrawIfChanged(problemsArea, problems, () => problemNotices(problems));
    stateCard.update(overview);
    graph.update(overview);
    const failures = actions.map((action) => [action.causes, countFailures(action)]);
    redrawIfChanged(failuresArea, failures, () => failuresCard(context, actions));
    const remarks = resultRemarks(context.workflow, overview);
    redrawIfChanged(remarksArea, remarks, () => remarkNotices(remarks));
    redrawIfChanged(chartsArea, chart, () => chartsSection(overview));
    redrawIfChanged(historyArea, [history, chart?.invocation], () => historyCard(overview, chartInvocation));
  }

  async function reload() {
    /** @type {RunOverview} */
    const overview = await getJson("api/run", { run, invocation: params.get("invocation") });
    draw(overview);
    return overview.busy || overview.stale ? BUSY_POLL_MS : IDLE_POLL_MS;
  }

  const pollNow = poll(signal, reload, loadError.show);
}
