// A run as it goes on: progress on the graph, failures, charts, history, and the controls.

import { ask, poll } from "../api.js";
import { charts } from "../charts.js";
import { fill, h, refresh } from "../dom.js";
import { count, duration, meaning, money, number, when } from "../format.js";
import { graph } from "../graph.js";
import { kindIcon } from "../icons.js";
import { alarm, badge, bar, button, card, empty, fields, table } from "../widgets.js";

const failures = (/** @type {Progress} */ it) => it.tally.failed + it.tally.exhausted;

/**
 * @param {Scene} scene
 * @param {Progress} action
 * @param {string} status
 */
function box({ workflow, link }, action, status) {
  const { tally, name } = action;
  const total = Object.values(tally).reduce((a, b) => a + b, 0);
  const [failed, open] = [failures(action), tally.pending + tally.deferred];
  const kind = workflow.actions.find((it) => it.name === name)?.kind ?? "tool";
  const [words, tone] = meaning(status);
  const rest = total - tally.success - failed - open;
  return h(
    "a",
    { href: link(status === "awaiting_review" ? "review" : "records", { action: name }), class: tone, title: name },
    h("b", {}, kindIcon(kind), h("span", {}, name)),
    bar([[tally.success, "good"], [failed, "bad"], [rest, "quiet"], [tally.deferred, "warn"], [tally.pending, "none"]]),
    h("small", { class: "ends" }, h("span", {}, `${number(total - open)} / ${number(total)}`), failed ? `${number(failed)} failed` : words),
  );
}

/**
 * @param {Scene} scene
 * @param {Overview} now
 * @param {(path: string, body: object) => () => unknown} order
 */
function controls({ mayOperate, workflow }, { busy, stopping, stepping, actions, history }, order) {
  const command = (/** @type {string} */ command, more = {}) => order("command", { command, ...more });
  const idle = stepping?.status === "running" ? "ready" : (stepping?.status ?? history[0]?.ending ?? "not run yet");
  const primary = { class: "primary", disabled: !workflow.valid };
  let buttons = [
    button("play", "Run", command("run"), primary),
    actions.some(failures) && button("retry", "Retry failed", command("retry")),
    button("step", "Start a stepped run", command("start"), { disabled: !workflow.valid }),
  ];
  if (busy) buttons = [button("stop", "Cancel", order("cancel", {}), { disabled: stopping })];
  else if (stepping && ["completed", "cancelled"].includes(stepping.status)) buttons = [];
  else if (stepping) {
    const failed = stepping.tasks.filter((it) => it.status === "failed");
    const skips = failed.map(({ nodeId }) => button("right", `Skip ${nodeId}`, command("skip", { action: nodeId })));
    buttons = failed.length
      ? [button("retry", "Retry", command("retry"), primary), ...skips]
      : [button("step", "Next step", command("step"), primary), button("play", "Run to the end", command("run"))];
    const end = order("cancel", { for_good: true });
    buttons.push(button("cross", "Cancel run", () => confirm("End this run for good?") && end()));
  }
  return [
    h("span", { role: "status" }, busy ? badge("running", stopping ? "stopping" : "running") : badge(idle)),
    stepping && h("small", {}, `Step ${stepping.step} of ${stepping.total}`),
    actions.some((it) => it.fake) && badge("waiting", "fake answers"),
    !workflow.valid && badge("failed", "the workflow has errors"),
    h("span", { class: "grow" }),
    ...(mayOperate ? buttons : []),
  ];
}

/**
 * @param {Scene} scene
 * @param {Overview} now
 */
function troubles({ link }, { job, stepping, actions }) {
  const causes = actions.flatMap(({ name, causes }) => causes.map((it) => ({ name, ...it })));
  const rows = causes.sort((a, b) => b.count - a.count).map((it) => [
    h("a", { href: link("records", { action: it.name, cause: it.id }) }, number(it.count)),
    it.name,
    h("div", { class: "stack tight" }, h("strong", {}, it.cause), it.detail && h("pre", {}, it.detail), it.hint && h("small", {}, it.hint)),
  ]);
  const warnings = actions.flatMap(({ name, warnings }) =>
    Object.entries(warnings).map(([text, records]) => h("p", { class: "notice warn" }, `${name}, ${count(records, "record")}: ${text}`)),
  );
  const failed = stepping?.tasks.filter((it) => it.status === "failed") ?? [];
  const isRefused = job?.exit_code != null && ![0, 3, 4, 130].includes(job.exit_code);
  return [
    isRefused && h("pre", { class: "notice bad" }, job.output),
    ...failed.map((it) => h("pre", { class: "notice bad" }, `${it.nodeId}: ${it.error}`)),
    rows.length > 0 && card("Failures by cause", table(["#Records", "Action", "Cause"], rows)),
    ...warnings,
  ];
}

/**
 * @param {Overview} now
 * @param {(id: number) => void} choose
 */
function past({ history, chart }, choose) {
  const rows = history.map(({ id, command, started, finished, ending, bill }) => [
    bill.calls + bill.errors > 0
      ? h("button", { class: "link", "aria-pressed": String(id === chart?.invocation), onclick: () => choose(id) }, when(started))
      : when(started),
    command,
    badge(ending),
    finished ? duration(Date.parse(finished) - Date.parse(started)) : "",
    number(bill.calls),
    number(bill.input + bill.output),
    money(bill.cost),
  ]);
  return rows.length > 0 && card("History", table(["Started", "Command", "Result", "#Took", "#Calls", "#Tokens", "#Cost"], rows));
}

/** @param {Scene} scene */
export function run(scene) {
  const { root, run, params, signal } = scene;
  const [head, map, notes] = [h("div", { class: "row" }), h("div"), h("div", { class: "stack" })];
  const [plots, state, history, refusal, trouble] = [h("div"), h("div"), h("div"), alarm(), alarm()];
  fill(root, head, refusal.element, trouble.element, map, notes, plots, state, history);
  let boxes = new Map();
  const order = (/** @type {string} */ path, /** @type {object} */ body) => async () => {
    try {
      /** @type {{run?: string}} */
      const answer = await ask(`api/run/${path}`, { run }, body);
      if (answer.run && answer.run !== run) location.hash = scene.link("run", { run: answer.run });
      refusal.show(null);
    } catch (error) {
      refusal.show(error);
    }
    wake();
  };
  const choose = (/** @type {number} */ invocation) => {
    scene.keep({ invocation });
    wake();
  };
  const look = async () => {
    /** @type {Overview} */
    const now = await ask("api/run", { run, invocation: params.get("invocation") });
    const { actions, busy, stopping, stepping, chart } = now;
    const flags = actions.map((it) => [failures(it) > 0, it.fake]);
    refresh(head, [busy, stopping, stepping, flags, now.history[0]?.ending], () => controls(scene, now, order));
    refresh(map, [actions.map((it) => [it.name, it.needs]), busy && !actions.length], () => {
      if (actions.length === 0) {
        return busy ? empty("Starting", "The input is being read.") : empty("Nothing has run yet", "Start it here, or with ", h("code", {}, `agac run -a ${run}`), ".");
      }
      const drawn = graph(actions, signal);
      boxes = drawn.boxes;
      return drawn.element;
    });
    for (const action of actions) {
      const task = stepping?.tasks.find((it) => it.nodeId === action.name)?.status;
      const status = task && task !== "waiting" ? task : action.status;
      refresh(boxes.get(action.name), [action.tally, status], () => box(scene, action, status));
    }
    refresh(notes, [now.job, stepping, actions.map((it) => [it.causes, it.warnings])], () => troubles(scene, now));
    refresh(plots, chart, () => chart && charts(chart));
    refresh(state, now.state, () => Object.keys(now.state).length > 0 && card("State", fields(now.state)));
    refresh(history, [now.history, chart?.invocation], () => past(now, choose));
    return busy || now.stale ? 500 : 1500;
  };
  const wake = poll(signal, look, trouble.show);
}
