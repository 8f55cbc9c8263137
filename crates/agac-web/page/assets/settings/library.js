// The settings cards for the assistant's library, which is Markdown files in the project: souls
// (which set its persona), skills and memory.

import { BAD_REQUEST, CONFLICT, getJson, hasStatus } from "../api.js";
import { h, setChildren } from "../dom.js";
import { badge, button, card, errorNotice } from "../widgets.js";
import { ID_PATTERN, inputField, labelled, openDialog, rowButtons, rowList, titleWithNote, toggleSwitch } from "./forms.js";

const ID_INPUT = { pattern: ID_PATTERN, hint: "Lowercase letters, digits and hyphens" };
const KINDS = {
  soul: {
    title: "Souls",
    addLabel: "Add a soul",
    idInput: ID_INPUT,
    description: "A soul sets who the assistant is and how it writes, never what it may do. The star marks the default.",
    template: "---\nname: \ndescription: \n---\n\n",
  },
  skill: {
    title: "Skills",
    addLabel: "Add a skill",
    idInput: ID_INPUT,
    description: "Instructions that the assistant loads when it needs them. It sees only those that are switched on.",
    template: "---\nname: \ndescription: \ntags: []\n---\n\n",
  },
  memory: {
    title: "Memory",
    addLabel: "Add a memory",
    idInput: { hint: "global, or workflows/ and a workflow's name" },
    description: "The first 200 lines of the global memory, and of each attached workflow's, are in every prompt. Keep secrets out.",
    template: "",
  },
};

/**
 * @param {SettingsContext} context
 * @param {LibraryKind} kind
 * @param {LibraryEntry} [entry] Without it, the dialog adds an entry.
 */
async function openEntryDialog(context, kind, entry) {
  const { template, idInput, addLabel } = KINDS[kind];
  /** @type {(id: string) => Promise<{text: string, version: string | null}>} */
  const load = (id) => getJson("api/settings/library", { kind, id });
  const opened = entry ? await load(entry.id) : { text: template, version: null };
  /** The version that the user has been shown, and that saving may replace. */
  let seen = opened.version;
  const willCopy = entry?.is_built_in && kind !== "memory";
  const hint = willCopy ? "This one is built in. Saving writes a copy into the project, which takes its place." : undefined;
  const savedElsewhere = h("div", { hidden: true });
  const body = [
    !entry && inputField("Id", "id", "", { required: true, ...idInput }),
    labelled("Markdown", h("textarea", { name: "text", class: "pattern", rows: 18, spellcheck: "false" }, opened.text), hint),
    savedElsewhere,
  ];

  /** @param {string} id */
  async function showSavedText(id) {
    const saved = await load(id).catch((error) => {
      // The server refuses to read a text that has been removed.
      if (hasStatus(error, BAD_REQUEST)) return { text: "", version: null };
      throw error;
    });
    seen = saved.version;
    savedElsewhere.hidden = false;
    setChildren(savedElsewhere, h("h3", {}, "This is saved now. Copy what you want to keep, since saving again replaces it."), h("pre", {}, saved.text));
  }

  openDialog(entry ? `Edit ${entry.name}` : addLabel, body, async (values) => {
    const id = entry?.id ?? values.text("id");
    if (!entry && context.settings.library[kind].some((other) => other.id === id)) throw new Error("That id is taken.");
    try {
      await context.save("library", { kind, id, text: values.raw("text") }, seen);
    } catch (error) {
      if (entry && hasStatus(error, CONFLICT)) await showSavedText(entry.id);
      throw error;
    }
  });
}

/**
 * Builds the control that puts an entry to use: a star for a soul, and a switch for a skill.
 * @param {SettingsContext} context
 * @param {LibraryKind} kind
 * @param {LibraryEntry} entry
 */
function activationControl(context, kind, { id, name }) {
  switch (kind) {
    case "soul": {
      const isDefault = id === (context.settings.config.selectedSoulId ?? "default");
      const attributes = { class: "star", "aria-pressed": String(isDefault), "aria-label": `${name} is the default` };
      return button("star", "", () => context.trySave("config", { selectedSoulId: id }), attributes);
    }
    case "skill": {
      const save = (/** @type {boolean} */ enabled) => context.trySave("skill", { id, enabled });
      const isOn = (/** @type {Settings} */ { config }) => config.enabledSkills.includes(id);
      return toggleSwitch(context, { label: null, isOn, save, attributes: { "aria-label": `Use ${name}` } });
    }
    case "memory":
      return null;
  }
}

/**
 * @param {SettingsContext} context
 * @param {LibraryKind} kind
 */
export function libraryCard(context, kind) {
  const { title, description, addLabel } = KINDS[kind];
  const loadError = errorNotice();

  /** @param {LibraryEntry} entry */
  function row(entry) {
    const name = entry.name || entry.id;
    const heading = [name, entry.is_built_in && badge(kind === "memory" ? "empty" : "built in"), entry.problem && badge("unreadable")];
    const edit = () => openEntryDialog(context, kind, entry).catch(loadError.show);
    const remove = () => context.trySave("library/remove", { kind, id: entry.id }, entry.version);
    return [
      activationControl(context, kind, entry),
      titleWithNote(heading, entry.problem ?? entry.description),
      rowButtons(name, edit, entry.is_built_in ? null : remove),
    ];
  }

  const list = context.watch(
    // The default soul is watched too, so that the star moves when it changes.
    ({ library, config }) => ({ entries: library[kind], defaultSoul: kind === "soul" && config.selectedSoulId }),
    ({ entries }) => rowList(entries.map(row), "There is none yet."),
  );
  return card(
    [title, button("plus", addLabel, () => openEntryDialog(context, kind))],
    h("p", { class: "muted" }, description),
    loadError.element,
    list,
  );
}
