// Souls, skills and memory: Markdown files in the project.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { alarm, badge, button, card } from "../widgets.js";
import { described, dialog, field, labelled, rowButtons, rows, toggle } from "./forms.js";

const ID = { pattern: "[a-z0-9\\-]{1,128}", hint: "Lowercase letters, digits and hyphens" };
const KINDS = {
  soul: {
    title: "Souls", adding: "Add a soul", id: ID,
    about: "A soul sets who the assistant is and how it writes, never what it may do. The star marks the default.",
    blank: "---\nname: \ndescription: \n---\n\n",
  },
  skill: {
    title: "Skills", adding: "Add a skill", id: ID,
    about: "Instructions that the assistant loads when it needs them. It sees only those that are switched on.",
    blank: "---\nname: \ndescription: \ntags: []\n---\n\n",
  },
  memory: {
    title: "Memory", adding: "Add a memory", id: { hint: "global, or workflows/ and a workflow's name" },
    about: "The first 200 lines of the global memory, and of each attached workflow's, are in every prompt. Keep secrets out.",
    blank: "",
  },
};

/**
 * @param {Desk} desk
 * @param {LibraryKind} kind
 * @param {LibraryEntry} [old]
 */
async function edit(desk, kind, old) {
  /** @type {{text: string}} */
  const { text } = old ? await ask("api/settings/library", { kind, id: old.id }) : { text: KINDS[kind].blank };
  const hint = old?.is_built_in && kind !== "memory" ? "This one is built in. Saving writes a copy into the project, which takes its place." : undefined;
  const body = [
    !old && field("Id", "id", "", { required: true, ...KINDS[kind].id }),
    labelled("Markdown", h("textarea", { name: "text", class: "pattern", rows: 18, spellcheck: "false" }, text), hint),
  ];
  dialog(old ? `Edit ${old.name}` : KINDS[kind].adding, body, async (values) => {
    const id = old?.id ?? values.text("id");
    if (!old && desk.settings.library[kind].some((it) => it.id === id)) throw new Error("That id is taken.");
    await desk.change("library", { kind, id, text: values.raw("text") });
  });
}

/**
 * @param {Desk} desk
 * @param {LibraryKind} kind
 */
export function library(desk, kind) {
  const [{ title, about, adding }, trouble] = [KINDS[kind], alarm()];
  const lead = (/** @type {LibraryEntry} */ { id, name }) => {
    const config = () => desk.settings.config;
    if (kind === "soul") {
      const isDefault = id === (config().selectedSoulId ?? "default");
      return button("star", "", () => desk.attempt("config", { selectedSoulId: id }), { class: "star", "aria-pressed": String(isDefault), "aria-label": `${name} is the default` });
    }
    const set = (/** @type {boolean} */ isOn) => desk.attempt("skill", { id, enabled: isOn });
    return kind === "skill" && toggle(null, config().enabledSkills.includes(id), set, { "aria-label": `Use ${name}` });
  };
  const row = (/** @type {LibraryEntry} */ it) => [
    lead(it),
    described([it.name || it.id, it.is_built_in && badge(kind === "memory" ? "empty" : "built in"), it.problem && badge("unreadable")], it.problem ?? it.description),
    rowButtons(it.name || it.id, () => edit(desk, kind, it).catch(trouble.show), it.is_built_in ? null : () => desk.attempt("library/remove", { kind, id: it.id })),
  ];
  return card(
    [title, button("plus", adding, () => edit(desk, kind))],
    h("p", { class: "muted" }, about),
    trouble.element,
    desk.live((it) => ({ entries: it.library[kind], soul: kind === "soul" && it.config.selectedSoulId }), ({ entries }) => rows(entries.map(row), "There is none yet.")),
  );
}
