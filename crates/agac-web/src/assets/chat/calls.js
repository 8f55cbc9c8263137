// One call of a tool: a line that opens to its arguments and its result.

import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { fields } from "../widgets.js";
import { exact } from "./prompts.js";

/** The arguments that say most about a call. */
const TELLING = ["command", "operation", "path", "target", "node", "id", "query", "question", "thought"];

/** @returns {unknown} */
function parsed(/** @type {string} */ text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @param {Call} call */
export function toolCall({ name, arguments: written }) {
  const given = parsed(written);
  const named = new Map(Object.entries(typeof given === "object" ? (given ?? {}) : {}));
  const gist = TELLING.map((key) => named.get(key)).filter((it) => typeof it === "string").join(" ").slice(0, 200);
  const state = h("span", { class: "state busy", role: "img", "aria-label": "running" }, icon("clock"));
  const details = h("details", {}, h("summary", {}, state, h("b", {}, name), h("span", { class: "gist" }, exact(gist))), fields(given));
  return {
    element: h("div", { class: "tool" }, details),
    /** @param {{text: string, is_error: boolean} | null} result */
    settle(result) {
      /** @type {[string, string, import("../icons.js").IconName]} */
      const [tone, words, drawing] = !result ? ["quiet", "stopped", "stop"] : result.is_error ? ["bad", "failed", "cross"] : ["good", "done", "check"];
      state.className = `state ${tone}`;
      state.ariaLabel = state.title = words;
      fill(state, icon(drawing));
      if (result?.text) details.append(h("pre", { class: "result" }, result.text));
    },
  };
}
