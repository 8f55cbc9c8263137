// The assistant's settings, for admins.

import { ask } from "../api.js";
import { fill, h, refresh } from "../dom.js";
import { alarm } from "../widgets.js";
import { nodes, users } from "./access.js";
import { described, toggle } from "./forms.js";
import { library } from "./library.js";
import { models, search } from "./models.js";
import { policy, tools } from "./tools.js";

const warning = () =>
  h("div", { class: "notice warn" },
    h("strong", {}, "The bash policy prevents accidents. It is no sandbox."),
    "The assistant runs commands and edits files as the account that runs this server. A developer or an admin can do all that this account can, so give those roles only to people whom you would give its shell.");

/** @param {Desk} desk */
function power(desk) {
  const { config, is_enabled } = desk.settings;
  const isForced = is_enabled && !config.enabled;
  const about = isForced ? "AGAC_AGENT_ENABLED keeps it on." : "For the panel on this page, and for agac chat. Agent actions run either way.";
  return h("section", { class: "card" }, toggle(described("Enable the assistant", about), is_enabled, (enabled) => desk.attempt("config", { enabled }), { disabled: isForced }));
}

/** @type {[string, string, (desk: Desk) => HTMLElement[]][]} */
const TABS = [
  ["", "General", (desk) => [power(desk), warning(), models(desk), search(desk)]],
  ["tools", "Tools", (desk) => [warning(), tools(desk), policy(desk)]],
  ["library", "Souls, skills and memory", (desk) => [library(desk, "soul"), library(desk, "skill"), library(desk, "memory")]],
  ["nodes", "Nodes", (desk) => [nodes(desk)]],
  ["users", "Users", (desk) => [warning(), users(desk)]],
];

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params
 * @param {() => void} changed
 */
export async function settings(root, params, changed) {
  const trouble = alarm();
  /** @type {(() => void)[]} */
  const parts = [];
  /** @type {Promise<unknown>} Changes go one at a time, so that none undoes another. */
  let last = Promise.resolve();
  /** @type {Desk} */
  const desk = {
    settings: await ask("api/settings"),
    change(route, body) {
      const work = async () => {
        const answer = await ask(`api/settings/${route}`, {}, body);
        desk.settings = await ask("api/settings");
        trouble.show(null);
        parts.forEach((draw) => draw());
        changed();
        return answer;
      };
      return (last = last.then(work, work));
    },
    attempt: (route, body) => desk.change(route, body).then(() => true, (error) => {
      trouble.show(error);
      trouble.element.scrollIntoView({ block: "nearest" });
      return false;
    }),
    live(pick, draw) {
      const element = h("div");
      const again = () => refresh(element, pick(desk.settings), () => draw(pick(desk.settings)));
      parts.push(again);
      again();
      return element;
    },
  };
  const current = TABS.find(([name]) => name === params.get("tab")) ?? TABS[0];
  const links = TABS.map((tab) => h("a", { href: `#/agent-settings${tab[0] && `?tab=${tab[0]}`}`, "aria-current": tab === current && "page" }, tab[1]));
  root.classList.add("settings");
  fill(root, h("h1", {}, "Assistant settings"), h("div", { class: "tabs" }, h("nav", { "aria-label": "Settings" }, links)), trouble.element, current[2](desk));
}
