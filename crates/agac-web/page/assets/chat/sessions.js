// The list of the user's saved chats, with buttons to open, create and delete one.

import { h, redrawIfChanged } from "../dom.js";
import { formatMoney, formatNumber, formatTime } from "../format.js";
import { button } from "../widgets.js";

/** @param {ChatSummary} session */
export function formatSessionCost({ cost }) {
  return cost === null ? "cost unknown" : formatMoney(cost);
}

/** @param {ChatSummary} session */
export function formatSessionTokens({ input_tokens, output_tokens }) {
  return `${formatNumber(input_tokens)} tokens in, ${formatNumber(output_tokens)} out`;
}

/** @param {ChatSummary} session */
function workNote({ working, awaits_user }) {
  if (awaits_user) return h("b", { class: "warn needs-you" }, "needs you · ");
  return working && "working · ";
}

/**
 * @param {(id: string | null) => unknown} onOpen Gets null for a new chat.
 * @param {(session: ChatSummary) => unknown} onDelete
 */
export function sessionList(onOpen, onDelete) {
  const list = h("ul");
  const newChat = button("plus", "", () => onOpen(null), { "aria-label": "New chat", title: "New chat" });
  const element = h("section", { class: "sessions", "aria-label": "Chats" }, h("h3", {}, "Chats", newChat), list);

  /**
   * @param {ChatSummary} session
   * @param {string | null} currentId
   */
  function listItem(session, currentId) {
    const title = session.title || "New chat";
    const open = h(
      "button",
      { type: "button", class: "open", title: `${title}\n${formatTime(session.updated_at)}`, onclick: () => onOpen(session.id) },
      h("span", {}, title),
      h("small", {}, workNote(session), formatSessionCost(session)),
    );
    const remove = button("trash", "", () => onDelete(session), { "aria-label": `Delete ${title}`, title: "Delete" });
    return h("li", { "aria-current": session.id === currentId && "true" }, open, remove);
  }

  /**
   * @param {ChatSummary[]} sessions
   * @param {string | null} currentId
   */
  function draw(sessions, currentId) {
    redrawIfChanged(list, [sessions, currentId], () => {
      if (sessions.length === 0) return h("li", {}, h("small", {}, "None yet"));
      return sessions.map((session) => listItem(session, currentId));
    });
  }

  return { element, draw };
}
