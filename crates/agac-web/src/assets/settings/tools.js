// Which tools the assistant has, and which commands `bash` may run.

import { ask } from "../api.js";
import { fill, h } from "../dom.js";
import { badge, button, card, select } from "../widgets.js";
import { described, form, labelled, toggle } from "./forms.js";

const ABOUT = new Map(Object.entries({
  bash: "Runs commands, for developers",
  read: "Reads the project's files",
  patch: "Changes files, for developers",
  think: "Notes a thought",
  navigate: "Opens a view of this page",
  ask_user: "Asks you a question",
  read_schema: "Looks up a workflow key",
  workflow: "Lists workflows; starts and steps runs",
  delegate: "Hands tasks to sub-agents",
  search_skills: "Finds a skill",
  use_skill: "Loads a skill",
  list_remote_nodes: "Lists the remote nodes",
  remote_agent: "Asks a remote node, for developers",
  results: "Reads a run's records and failures",
}));

/** @param {Desk} desk */
export function tools(desk) {
  const { tools, config } = desk.settings;
  const set = (/** @type {string} */ name) => (/** @type {boolean} */ isOn) => desk.attempt("config", { toolPolicy: { tools: { [name]: isOn } } });
  return card("Tools", h("div", { class: "switches" }, tools.map((name) => toggle(described(name, ABOUT.get(name)), config.toolPolicy.tools[name] ?? true, set(name)))));
}

/** @param {Desk} desk */
export function policy(desk) {
  const draft = structuredClone(desk.settings.config.toolPolicy.bash);
  const list = h("ol", { class: "rules" });
  /** Draws the rules after a change to their order, and moves the focus to a control of one. */
  const rearranged = (/** @type {number} */ at, /** @type {string} */ selector) => {
    draw();
    list.dispatchEvent(new Event("input", { bubbles: true }));
    /** @type {HTMLElement | null | undefined} */ (list.children[at]?.querySelector(selector))?.focus();
  };
  const row = (/** @type {BashRule} */ rule, /** @type {number} */ at) => {
    const of = (/** @type {string} */ what) => `${what} rule ${at + 1}`;
    /** @type {HTMLInputElement} */
    const on = h("input", { type: "checkbox", checked: rule.enabled, "aria-label": of("Use"), onchange: () => (rule.enabled = on.checked) });
    /** @type {HTMLInputElement} */
    const name = h("input", { value: rule.name, placeholder: "Name", "aria-label": of("Name of"), oninput: () => (rule.name = name.value || null) });
    /** @type {HTMLInputElement} */
    const pattern = h("input", { class: "pattern", value: rule.pattern, required: true, spellcheck: "false", placeholder: "Regular expression", "aria-label": of("Pattern of"), oninput: () => (rule.pattern = pattern.value) });
    const move = (/** @type {"up" | "down"} */ way, /** @type {number} */ to) =>
      button(way, "", () => {
        draft.rules.splice(to, 0, ...draft.rules.splice(at, 1));
        rearranged(to, `.${way}`);
      }, { class: way, disabled: to < 0 || to === draft.rules.length, "aria-label": `${of("Move")} ${way}` });
    const remove = () => {
      draft.rules.splice(at, 1);
      rearranged(Math.min(at, draft.rules.length - 1), "input");
    };
    return h("li", {}, on, select(of("Action of"), [["deny", "Deny"], ["allow", "Allow"]], rule.action, (it) => (rule.action = it)), pattern, name,
      h("div", { class: "ends" }, move("up", at - 1), move("down", at + 1), button("trash", "", remove, { "aria-label": of("Remove") })));
  };
  const draw = () => fill(list, draft.rules.map(row));
  draw();
  const add = () => rearranged(draft.rules.push({ pattern: "", action: "deny", enabled: true }) - 1, ".pattern");
  const restore = () => {
    draft.rules = structuredClone(desk.settings.starter.rules);
    rearranged(0, "input");
  };
  const choice = (/** @type {string} */ label, /** @type {"default_behavior" | "deny_behavior"} */ key, /** @type {Pair[]} */ options) =>
    labelled(label, select(label, options, draft[key], (it) => (draft[key] = it)));
  const body = [
    list,
    h("div", { class: "row" }, button("plus", "Add a rule", add), button("undo", "Starter rules", restore)),
    h("div", { class: "pairs" },
      choice("If no rule matches", "default_behavior", [["ask", "Asks, in safe mode; else runs"], ["allow", "Allow"], ["deny", "Deny"]]),
      choice("A denied command", "deny_behavior", [["ask_user", "Asks, in safe mode; else runs"], ["block", "Never runs"]])),
  ];
  return card(
    "Bash policy",
    h("p", { class: "muted" }, "A command is split into its parts, and the first rule that matches a part decides. One denied part denies the whole."),
    form(body, () => desk.change("config", { toolPolicy: { bash: draft } })),
    trial(draft),
  );
}

/** @param {BashPolicy} policy */
function trial(policy) {
  const [command, verdict] = [h("input", { class: "pattern", spellcheck: "false" }), h("p", { role: "status" })];
  const element = h("form", { class: "stack call" }, labelled("Try a command", command, "Enter judges it by the rules above, saved or not. It is not run."), verdict);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    ask("api/settings/judge", {}, { policy, command: command.value }).then(
      ({ denial, is_unmatched }) => fill(verdict, denial ? [badge("rejected", is_unmatched ? "needs approval" : "denied"), " ", denial] : badge("approved", "allowed")),
      (error) => fill(verdict, error.message),
    );
  });
  return element;
}
