// What the latest run changed, field by field.

import { ask } from "../api.js";
import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { card, empty, notRun, pager, table } from "../widgets.js";

/** @param {Scene} scene */
export async function changes(scene) {
  const { root, run, params, link } = scene;
  /** @type {Overview} */
  const now = await ask("api/run", { run });
  if (now.actions.length === 0) return fill(root, notRun(scene));
  fill(root, h("p", { class: "muted" }, "Comparing…"));
  const [action, offset] = [params.get("action"), Number(params.get("offset"))];
  /** @type {ChangePage} */
  const page = await ask("api/run/changes", { run, action, offset });
  const counts = page.actions.map(({ name, counts }) => [
    counts.changed > 0 ? h("a", { href: link("changes", { action: name }) }, name) : name,
    ...[counts.changed, counts.same, counts.new].map(number),
    Object.entries(counts.fields).map(([field, times]) => `${field} (${number(times)})`).join(", "),
  ]);
  const side = (/** @type {"del" | "ins"} */ tag, /** @type {unknown} */ value) =>
    value === undefined ? h("span", { class: "muted" }, "absent") : h(tag, {}, typeof value === "string" ? value : JSON.stringify(value));
  const rows = page.rows.flatMap(({ row, change }) =>
    // A verdict that only came or went with its record says nothing.
    change.fields.filter((it) => it.field !== "expect" || ("before" in it && "after" in it)).map((it) => [
      h("a", { class: "id", href: link("lineage", { row }) }, change.source_guid.slice(0, 8)),
      `${change.action}.${it.field}`,
      side("del", it.before),
      side("ins", it.after),
    ]),
  );
  const turn = (/** @type {number} */ offset) => (location.hash = link("changes", { action, offset }));
  fill(
    root,
    card("Since the run before", table(["Action", "#Changed", "#Same", "#New", "Fields"], counts)),
    page.total === 0
      ? empty("No output changed", "Edit a prompt and run again, and the differences are shown here.")
      : [card(action ? `Changes at ${action}` : "Changes", table(["Record", "Field", "Before", "After"], rows)), pager(page, offset, turn)],
  );
}
