// Shows one of the assistant's tool calls, as a line that expands to its arguments and its result.

import { h, setChildren } from "../dom.js";
import { icon } from "../icons.js";
import { revealInvisible, userText, valueView } from "../values.js";

/** @typedef {{name: string, text: string, is_error: boolean}} ToolResult */

/** The arguments that say most about a call, which its line shows. */
const SUMMARY_ARGUMENTS = ["command", "operation", "path", "target", "node", "id", "query", "question", "thought"];
const MAX_SUMMARY_LENGTH = 200;

/**
 * Parses a call's arguments, or returns their text if the model did not write JSON.
 * @param {string} text
 * @returns {unknown}
 */
function parseArguments(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @param {unknown} args */
function summarize(args) {
  if (typeof args !== "object" || args === null) return "";
  const byName = new Map(Object.entries(args));
  const texts = SUMMARY_ARGUMENTS.map((name) => byName.get(name)).filter((value) => typeof value === "string");
  return texts.join(" ").slice(0, MAX_SUMMARY_LENGTH);
}

/**
 * @param {ToolResult | null} result
 * @returns {StatusStyle & {iconName: import("../icons.js").IconName}}
 */
function resultStyle(result) {
  if (!result) return { tone: "quiet", label: "stopped", iconName: "stop" };
  if (result.is_error) return { tone: "bad", label: "failed", iconName: "cross" };
  // A command's result starts with its exit code.
  const exitCode = result.name === "bash" ? /^exit code: (.*)/.exec(result.text)?.[1] : undefined;
  if (exitCode !== undefined && exitCode !== "0") return { tone: "bad", label: `exit code ${exitCode}`, iconName: "cross" };
  return { tone: "good", label: "done", iconName: "check" };
}

/** @param {ToolCall} call */
export function toolCallView(call) {
  const args = parseArguments(call.arguments);
  const state = h("span", { class: "state busy", role: "img", "aria-label": "running" }, icon("clock"));
  const summary = h("summary", {}, state, h("b", {}, call.name), h("span", { class: "gist" }, revealInvisible(summarize(args))));
  const details = h("details", {}, summary, valueView(args));
  return {
    element: h("div", { class: "tool" }, details),
    /** @param {ToolResult | null} result This is null if the work stopped before the call ended. */
    finish(result) {
      const { tone, label, iconName } = resultStyle(result);
      state.className = `state ${tone}`;
      state.title = label;
      state.ariaLabel = label;
      setChildren(state, icon(iconName));
      if (result?.text) details.append(h("pre", { class: "result" }, userText(result.text)));
    },
  };
}
