// The list of the user's saved chats.

import { h, refresh } from "../dom.js";
import { money, number, when } from "../format.js";
import { button } from "../widgets.js";

export const cost = (/** @type {ChatSummary} */ it) => (it.cost === null ? "cost unknown" : money(it.cost));
export const tokens = (/** @type {ChatSummary} */ it) => `${number(it.input_tokens)} tokens in, ${number(it.output_tokens)} out`;

/**
 * @param {(id: string | null) => unknown} open With null, a new one.
 * @param {(session: ChatSummary) => unknown} remove
 */
export function sessionList(open, remove) {
  const list = h("ul");
  const element = h("section", { class: "sessions", "aria-label": "Chats" },
    h("h3", {}, "Chats", button("plus", "", () => open(null), { "aria-label": "New chat", title: "New chat" })), list);
  /**
   * @param {ChatSummary[]} sessions
   * @param {string | null} current
   */
  const draw = (sessions, current) =>
    refresh(list, [sessions, current], () =>
      sessions.length === 0
        ? h("li", {}, h("small", {}, "None yet"))
        : sessions.map((it) => {
            const title = it.title || "New chat";
            return h(
              "li",
              { "aria-current": it.id === current && "true" },
              h("button", { type: "button", class: "open", title: `${title}\n${when(it.updated_at)}`, onclick: () => open(it.id) },
                h("span", {}, title), h("small", {}, it.working && "working · ", cost(it))),
              button("trash", "", () => remove(it), { "aria-label": `Delete ${title}`, title: "Delete" }),
            );
          }),
    );
  return { element, draw };
}
