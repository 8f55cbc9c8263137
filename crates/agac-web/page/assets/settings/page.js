// The page on which admins change the assistant's settings. It loads the settings, draws the cards of
// the current tab, and gives them the means to save a change.

import { getJson, postJson } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { errorNotice } from "../widgets.js";
import { nodesCard, usersCard } from "./access.js";
import { titleWithNote, toggleSwitch } from "./forms.js";
import { libraryCard } from "./library.js";
import { modelsCard, webSearchCard } from "./models.js";
import { bashPolicyCard, toolsCard } from "./tools.js";

function securityWarning() {
  return h(
    "div",
    { class: "notice warn" },
    h("strong", {}, "The bash policy prevents accidents. It is not a sandbox."),
    "The assistant runs commands and edits files as the account that runs this server. " +
      "A developer or an admin can do all that this account can, so give those roles only to people whom you would give its shell.",
  );
}

/** @param {SettingsContext} context */
function enableCard(context) {
  const { config, is_enabled } = context.settings;
  const isForcedOn = is_enabled && !config.enabled;
  const note = isForcedOn ? "AGAC_AGENT_ENABLED keeps it on." : "For the panel on this page, and for agac chat. Agent actions run either way.";
  const save = (/** @type {boolean} */ enabled) => context.trySave("config", { enabled });
  const toggle = toggleSwitch(titleWithNote("Enable the assistant", note), is_enabled, save, { disabled: isForcedOn });
  return h("section", { class: "card" }, toggle);
}

/** @type {{name: string, title: string, cards: (context: SettingsContext) => HTMLElement[]}[]} */
const TABS = [
  { name: "", title: "General", cards: (context) => [enableCard(context), securityWarning(), modelsCard(context), webSearchCard(context)] },
  { name: "tools", title: "Tools", cards: (context) => [securityWarning(), toolsCard(context), bashPolicyCard(context)] },
  {
    name: "library",
    title: "Souls, skills and memory",
    cards: (context) => [libraryCard(context, "soul"), libraryCard(context, "skill"), libraryCard(context, "memory")],
  },
  { name: "nodes", title: "Nodes", cards: (context) => [nodesCard(context)] },
  { name: "users", title: "Users", cards: (context) => [securityWarning(), usersCard(context)] },
];

/**
 * Loads the settings, and returns them with the functions by which cards change and watch them.
 * @param {ReturnType<typeof errorNotice>} saveError
 * @param {() => void} onSaved
 */
async function loadContext(saveError, onSaved) {
  /** @type {(() => void)[]} */
  const watchers = [];
  /** @type {Promise<unknown>} Changes are sent one at a time, so that none undoes another. */
  let lastSave = Promise.resolve();
  /** @type {SettingsContext} */
  const context = {
    settings: await getJson("api/settings"),

    save(route, body) {
      const send = async () => {
        const response = await postJson(`api/settings/${route}`, body);
        context.settings = await getJson("api/settings");
        saveError.show(null);
        for (const redraw of watchers) redraw();
        onSaved();
        return response;
      };
      const saved = lastSave.then(send, send);
      lastSave = saved;
      return saved;
    },

    async trySave(route, body) {
      try {
        await context.save(route, body);
        return true;
      } catch (error) {
        saveError.show(error);
        saveError.element.scrollIntoView({ block: "nearest" });
        return false;
      }
    },

    watch(select, draw) {
      const element = h("div");
      const redraw = () => {
        const selected = select(context.settings);
        redrawIfChanged(element, selected, () => draw(selected));
      };
      watchers.push(redraw);
      redraw();
      return element;
    },
  };
  return context;
}

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params
 * @param {() => void} onSaved
 */
export async function showSettings(root, params, onSaved) {
  const saveError = errorNotice();
  const context = await loadContext(saveError, onSaved);
  const currentTab = TABS.find((tab) => tab.name === params.get("tab")) ?? TABS[0];
  const links = TABS.map((tab) => {
    const query = tab.name ? `?tab=${tab.name}` : "";
    return h("a", { href: `#/agent-settings${query}`, "aria-current": tab === currentTab && "page" }, tab.title);
  });
  root.classList.add("settings");
  setChildren(
    root,
    h("h1", {}, "Assistant settings"),
    h("div", { class: "tabs" }, h("nav", { "aria-label": "Settings" }, links)),
    saveError.element,
    currentTab.cards(context),
  );
}
