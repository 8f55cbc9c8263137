// The settings cards for the assistant's library, which is Markdown files in the project: souls
// (which set its persona), skills and memory.

import { getJson } from "../api.js";
import { h } from "../dom.js";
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
  /** @type {{text: string}} */
  const { text } = entry ? await getJson("api/settings/library", { kind, id: entry.id }) : { text: template };
  const willCopy = entry?.is_built_in && kind !== "memory";
  const hint = willCopy ? "This one is built in. Saving writes a copy into the project, which takes its place." : undefined;
  const body = [
    !entry && inputField("Id", "id", "", { required: true, ...idInput }),
    labelled("Markdown", h("textarea", { name: "text", class: "pattern", rows: 18, spellcheck: "false" }, text), hint),
  ];
  openDialog(entry ? `Edit ${entry.name}` : addLabel, body, async (values) => {
    const id = entry?.id ?? values.text("id");
    if (!entry && context.settings.library[kind].some((other) => other.id === id)) throw new Error("That id is taken.");
    await context.save("library", { kind, id, text: values.raw("text") });
  });
}

/**
 * Builds the control that puts an entry to use: a star for a soul, and a switch for a skill.
 * @param {SettingsContext} context
 * @param {LibraryKind} kind
 * @param {LibraryEntry} entry
 */
function activationControl(context, kind, { id, name }) {
  const { selectedSoulId, enabledSkills } = context.settings.config;
  switch (kind) {
    case "soul": {
      const isDefault = id === (selectedSoulId ?? "default");
      const attributes = { class: "star", "aria-pressed": String(isDefault), "aria-label": `${name} is the default` };
      return button("star", "", () => context.trySave("config", { selectedSoulId: id }), attributes);
    }
    case "skill": {
      const save = (/** @type {boolean} */ enabled) => context.trySave("skill", { id, enabled });
      return toggleSwitch(null, enabledSkills.includes(id), save, { "aria-label": `Use ${name}` });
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
    const remove = () => context.trySave("library/remove", { kind, id: entry.id });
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
