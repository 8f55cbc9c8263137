// The page on which admins change the assistant's settings. It loads the settings, draws the cards of
// the current tab, and gives them the means to save a change.

import { getJson, poll, postJson } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { errorNotice } from "../widgets.js";
import { nodesCard, usersCard } from "./access.js";
import { titleWithNote, toggleSwitch } from "./forms.js";
import { libraryCard } from "./library.js";
import { modelsCard, webSearchCard } from "./models.js";
import { bashPolicyCard, toolsCard } from "./tools.js";

const POLL_MS = 3000;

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
  const label = titleWithNote("Enable the assistant", note);
  const toggle = toggleSwitch(context, { label, isOn: (settings) => settings.is_enabled, save, attributes: { disabled: isForcedOn } });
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
 * Loads the settings, and returns them with the functions by which cards change and follow them.
 * @param {ReturnType<typeof errorNotice>} saveError
 * @param {AbortSignal} signal
 * @param {() => void} onSaved
 */
async function loadContext(saveError, signal, onSaved) {
  /** @type {(() => void)[]} */
  const listeners = [];
  /** @type {Promise<unknown>} */
  let lastRequest = Promise.resolve();

  /**
   * Makes requests one at a time, so that an older answer never replaces a newer one.
   * @template T
   * @param {() => Promise<T>} request
   */
  function inTurn(request) {
    const result = lastRequest.then(request, request);
    lastRequest = result;
    return result;
  }

  async function reload() {
    context.settings = await getJson("api/settings");
    for (const listener of listeners) listener();
    return POLL_MS;
  }

  /** @type {SettingsContext} */
  const context = {
    settings: await getJson("api/settings"),

    save(route, body, seen) {
      return inTurn(async () => {
        try {
          const response = await postJson(`api/settings/${route}`, body, { seen });
          saveError.show(null);
          onSaved();
          return response;
        } finally {
          // If this fails, the next poll makes up for it.
          await reload().catch(() => {});
        }
      });
    },

    async trySave(route, body, seen) {
      try {
        await context.save(route, body, seen);
      } catch (error) {
        saveError.show(error);
        saveError.element.scrollIntoView({ block: "nearest" });
      }
    },

    onLoad(listener) {
      listeners.push(listener);
      listener();
    },

    watch(select, draw) {
      const element = h("div");
      context.onLoad(() => {
        const selected = select(context.settings);
        redrawIfChanged(element, selected, () => draw(selected));
      });
      return element;
    },
  };
  // The page as a whole reports a lost connection.
  poll(signal, () => inTurn(reload), () => {});
  return context;
}

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 * @param {() => void} onSaved
 */
export async function showSettings(root, params, signal, onSaved) {
  const saveError = errorNotice();
  const context = await loadContext(saveError, signal, onSaved);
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
