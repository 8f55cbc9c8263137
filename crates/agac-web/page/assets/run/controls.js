// The Run view's toolbar: the run's status, and the buttons that start, step, retry and stop it.

import { h } from "../dom.js";
import { badge, button } from "../widgets.js";
import { countFailures } from "./progress.js";

/** @typedef {(route: "command" | "cancel", body: object) => Promise<unknown>} SendControl */

/** @param {Stepping | null} stepping */
export function failedTasks(stepping) {
  return stepping?.tasks.filter((task) => task.status === "failed") ?? [];
}

/**
 * @param {RunOverview} overview
 * @param {SendControl} send
 */
function stopButton({ starting, stopping }, send) {
  if (!stopping) return button("stop", "Cancel", () => send("cancel", {}), { disabled: starting });
  const title = "Ends the run without waiting for the calls in flight, which the next run makes again";
  return button("stop", "Stop now", () => send("cancel", { at_once: true }), { class: "bad", title });
}

/**
 * @param {Workflow} workflow
 * @param {RunOverview} overview
 * @param {SendControl} send
 */
function controlButtons(workflow, overview, send) {
  const { busy, stepping, actions } = overview;
  if (busy) return [stopButton(overview, send)];
  const sendCommand = (/** @type {string} */ command) => send("command", { command });
  const needsValid = { disabled: !workflow.valid };
  const primary = { class: "primary", ...needsValid };
  const retry = actions.some(countFailures) && button("retry", "Retry failed", () => sendCommand("retry"), needsValid);
  if (!stepping) {
    return [
      button("play", "Run", () => sendCommand("run"), primary),
      retry,
      button("step", "Start a stepped run", () => sendCommand("start"), needsValid),
    ];
  }
  if (stepping.status === "cancelled") return [];
  if (stepping.status === "completed") return [retry];

  const cancel = button("cross", "Cancel run", () => confirm("End this run permanently?") && send("cancel", { for_good: true }));
  const skips = failedTasks(stepping).map(({ nodeId }) =>
    button("right", `Skip ${nodeId}`, () => send("command", { command: "skip", action: nodeId }), needsValid),
  );
  if (skips.length > 0) return [button("retry", "Retry", () => sendCommand("retry"), primary), ...skips, cancel];
  return [
    button("step", "Next step", () => sendCommand("step"), primary),
    button("play", "Run to the end", () => sendCommand("run"), needsValid),
    retry,
    cancel,
  ];
}

/**
 * Returns all that the toolbar shows, so that it is drawn again only when that changes.
 * @param {Workflow} workflow
 * @param {RunOverview} overview
 */
export function toolbarState(workflow, { status, starting, stopping, stepping, actions }) {
  const flags = actions.map((action) => [countFailures(action) > 0, action.fake, action.outdated > 0]);
  return [workflow.valid, status, starting, stopping, stepping, flags];
}

/**
 * @param {ViewContext} context
 * @param {RunOverview} overview
 * @param {SendControl} send
 */
export function toolbar({ mayOperate, workflow, link }, overview, send) {
  const { status, busy, stopping, stepping, actions } = overview;
  return [
    h("span", { role: "status" }, badge(status ?? "not run yet", stopping ? "stopping" : undefined)),
    stepping && h("small", {}, `Step ${stepping.step} of ${stepping.total}`),
    stopping && h("small", {}, "It waits for the calls in flight."),
    !busy && actions.some((action) => action.outdated > 0) && badge("outdated", "outdated results"),
    actions.some((action) => action.fake) && badge("waiting", "fake answers"),
    !workflow.valid && h("a", { href: link("workflow") }, badge("failed", "the workflow has errors")),
    h("span", { class: "grow" }),
    mayOperate && controlButtons(workflow, overview, send),
  ];
}
