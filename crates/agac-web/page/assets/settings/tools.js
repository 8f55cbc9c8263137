// The settings cards that choose which tools the assistant has, and which commands its `bash` tool
// may run.

import { postJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { mayDiscard } from "../unsaved.js";
import { badge, button, card, select } from "../widgets.js";
import { labelled, sectionForm, titleWithNote, toggleSwitch } from "./forms.js";

const TOOL_DESCRIPTIONS = new Map(Object.entries({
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

/** @type {Pair[]} */
const RULE_ACTIONS = [["deny", "Deny"], ["allow", "Allow"]];
/** @type {Pair[]} */
const DEFAULT_BEHAVIORS = [["ask", "Asks, in safe mode; else runs"], ["allow", "Allow"], ["deny", "Deny"]];
/** @type {Pair[]} */
const DENY_BEHAVIORS = [["ask_user", "Asks, in safe mode; else runs"], ["block", "Never runs"]];

/** @param {SettingsContext} context */
export function toolsCard(context) {
  const switches = context.settings.tools.map((name) => {
    const save = (/** @type {boolean} */ isOn) => context.trySave("config", { toolPolicy: { tools: { [name]: isOn } } });
    const label = titleWithNote(name, TOOL_DESCRIPTIONS.get(name));
    return toggleSwitch(context, { label, isOn: ({ config }) => config.toolPolicy.tools[name] ?? true, save });
  });
  return card("Tools", h("div", { class: "switches" }, switches));
}

/** Edits the ordered rules of a bash policy in place. */
class RuleEditor {
  element = h("ol", { class: "rules" });

  /** @param {BashPolicy} policy */
  constructor(policy) {
    this.policy = policy;
    this.draw();
  }

  add() {
    const { rules } = this.policy;
    rules.push({ pattern: "", action: "deny", enabled: true });
    this.redrawAndFocus(rules.length - 1, ".pattern");
  }

  /** @param {BashRule[]} rules */
  replaceAll(rules) {
    this.policy.rules = structuredClone(rules);
    this.redrawAndFocus(0, "input");
  }

  /** @param {number} index */
  remove(index) {
    const { rules } = this.policy;
    rules.splice(index, 1);
    this.redrawAndFocus(Math.min(index, rules.length - 1), "input");
  }

  /**
   * Draws the rules after a change to the list, and moves the focus to a control of one rule.
   * @param {number} index
   * @param {string} selector
   */
  redrawAndFocus(index, selector) {
    this.draw();
    // This tells the form that it has unsaved changes.
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
    const control = this.element.children[index]?.querySelector(selector);
    if (control instanceof HTMLElement) control.focus();
  }

  draw() {
    setChildren(this.element, this.policy.rules.map((rule, index) => this.row(rule, index)));
  }

  /**
   * @param {number} index
   * @param {"up" | "down"} direction
   */
  moveButton(index, direction) {
    const { rules } = this.policy;
    const target = direction === "up" ? index - 1 : index + 1;
    const move = () => {
      const [rule] = rules.splice(index, 1);
      rules.splice(target, 0, rule);
      this.redrawAndFocus(target, `.${direction}`);
    };
    const disabled = target < 0 || target === rules.length;
    return button(direction, "", move, { class: `${direction} repeats`, disabled, "aria-label": `Move rule ${index + 1} ${direction}` });
  }

  /**
   * @param {BashRule} rule
   * @param {number} index
   */
  row(rule, index) {
    const label = `rule ${index + 1}`;
    const enabled = h("input", { type: "checkbox", checked: rule.enabled, "aria-label": `Use ${label}` });
    enabled.addEventListener("change", () => {
      rule.enabled = enabled.checked;
    });
    const action = select(`Action of ${label}`, RULE_ACTIONS, rule.action, (value) => {
      rule.action = value;
    });
    const pattern = h("input", {
      class: "pattern",
      value: rule.pattern,
      required: true,
      spellcheck: "false",
      placeholder: "Regular expression",
      "aria-label": `Pattern of ${label}`,
    });
    pattern.addEventListener("input", () => {
      rule.pattern = pattern.value;
    });
    const name = h("input", { value: rule.name, placeholder: "Name", "aria-label": `Name of ${label}` });
    name.addEventListener("input", () => {
      rule.name = name.value || null;
    });
    const remove = button("trash", "", () => this.remove(index), { "aria-label": `Remove ${label}` });
    const buttons = h("div", { class: "ends" }, this.moveButton(index, "up"), this.moveButton(index, "down"), remove);
    return h("li", {}, enabled, action, pattern, name, buttons);
  }
}

/**
 * Builds the form that asks the server what `policy` would decide about a command.
 * @param {BashPolicy} policy
 */
function policyTestForm(policy) {
  const command = h("input", { class: "pattern", spellcheck: "false" });
  const verdict = h("p", { role: "status" });
  const hint = "Enter judges it by the rules above, saved or not. It is not run.";
  const form = h("form", { class: "stack call" }, labelled("Try a command", command, hint), verdict);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      /** @type {{denial: string | null, is_unmatched: boolean}} */
      const { denial, is_unmatched } = await postJson("api/settings/judge", { policy, command: command.value });
      if (denial) setChildren(verdict, badge("rejected", is_unmatched ? "needs approval" : "denied"), " ", denial);
      else setChildren(verdict, badge("approved", "allowed"));
    } catch (error) {
      setChildren(verdict, error instanceof Error && error.message);
    }
  });
  return form;
}

/**
 * Builds the fields that edit a copy of the saved policy.
 * @param {Settings} settings
 */
function bashPolicyFields(settings) {
  const draft = structuredClone(settings.config.toolPolicy.bash);
  const editor = new RuleEditor(draft);

  /**
   * @param {string} label
   * @param {"default_behavior" | "deny_behavior"} key
   * @param {Pair[]} options
   */
  function behaviorField(label, key, options) {
    const menu = select(label, options, draft[key], (value) => {
      draft[key] = value;
    });
    return labelled(label, menu);
  }

  const body = [
    editor.element,
    h(
      "div",
      { class: "row" },
      button("plus", "Add a rule", () => editor.add()),
      button("undo", "Starter rules", () => mayDiscard(document) && editor.replaceAll(settings.starter.rules)),
    ),
    h(
      "div",
      { class: "pairs" },
      behaviorField("If no rule matches", "default_behavior", DEFAULT_BEHAVIORS),
      behaviorField("A denied command", "deny_behavior", DENY_BEHAVIORS),
    ),
  ];
  return { body, readChanges: () => ({ toolPolicy: { bash: draft } }), below: policyTestForm(draft) };
}

/** @param {SettingsContext} context */
export function bashPolicyCard(context) {
  return card(
    "Bash policy",
    h("p", { class: "muted" }, "A command is split into its parts, and the first rule that matches a part decides. One denied part denies the whole."),
    sectionForm(context, "bash", () => bashPolicyFields(context.settings)),
  );
}
