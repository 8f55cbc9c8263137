// Who may come in, and the other servers that the assistant may ask.

import { h } from "../dom.js";
import { when } from "../format.js";
import { alarm, button, card } from "../widgets.js";
import { described, dialog, field, labelled, menu, rowButtons, rows } from "./forms.js";

/** @type {Pair[]} */
const ROLES = [
  ["viewer", "viewer: reads"],
  ["operator", "operator: also starts and steps runs"],
  ["developer", "developer: also runs commands and edits files"],
  ["admin", "admin: also changes these settings"],
];
const SECRET = { type: "password", autocomplete: "new-password" };

/** @param {Desk} desk */
export function nodes(desk) {
  const edit = (/** @type {RemoteNode | undefined} */ old) => {
    const body = [
      field("Name", "name", old?.name, { required: true, readonly: Boolean(old), pattern: "[a-z0-9\\-]{1,128}", hint: "Lowercase letters, digits and hyphens. The model picks a node by it." }),
      field("URL", "url", old?.url, { type: "url", required: true, hint: "It must be https, unless it is on this machine." }),
      field("Token", "token", "", { ...SECRET, required: !old, hint: old ? "Leave this empty to keep it; a new URL needs it again." : "Made on that node's settings page, under Users." }),
      field("Timeout in seconds", "timeout", old?.timeout ?? 300, { type: "number", min: 1, required: true }),
    ];
    dialog(old ? `Edit ${old.name}` : "Add a node", body, async (values) => {
      if (!old && desk.settings.nodes.some((it) => it.name === values.text("name"))) throw new Error("Another node has that name.");
      await desk.change("node", { name: values.text("name"), url: values.text("url"), token: values.text("token") ?? "", timeout: values.number("timeout") });
    });
  };
  const row = (/** @type {RemoteNode} */ it) => [
    described(it.name, `${it.url} · ${it.timeout} s`),
    rowButtons(it.name, () => edit(it), () => desk.attempt("node/remove", { id: it.name })),
  ];
  return card(
    ["Remote nodes", button("plus", "Add a node", () => edit(undefined))],
    h("p", { class: "muted" }, "A node is another agac ui, whose assistant this one may ask. It applies its own policy and the token's role, in safe mode."),
    desk.live((it) => it.nodes, (all) => rows(all.map(row), "There is none yet.")),
  );
}

/**
 * @param {Desk} desk
 * @param {string} user
 */
async function addToken(desk, user) {
  /** @type {{token: string}} */
  const { token } = await desk.change("token", { user });
  /** @type {HTMLInputElement} */
  const shown = h("input", { class: "pattern", value: token, readonly: true, onfocus: () => shown.select() });
  dialog(`A token for ${user}`, labelled("Token", shown, "Copy it now. Only its hash is stored, so it cannot be shown again."), async () => {}, "Done");
}

/** @param {Desk} desk */
export function users(desk) {
  const trouble = alarm();
  const edit = (/** @type {Account | undefined} */ old) => {
    const body = [
      field("Name", "name", old?.name, { required: true, readonly: Boolean(old) }),
      labelled("Role", menu("role", ROLES, old?.role ?? "viewer"), "A developer can do all that the server's account on the machine can."),
      field("Password", "password", "", { ...SECRET, required: true, minlength: 12, hint: old ? "Saving signs the user out, and revokes their tokens." : "At least 12 characters" }),
    ];
    dialog(old ? `Edit ${old.name}` : "Add a user", body, async (values) => {
      if (!old && desk.settings.users.some((it) => it.name === values.text("name"))) throw new Error("Another user has that name.");
      await desk.change("user", { name: values.text("name"), role: values.text("role"), password: values.raw("password") });
    });
  };
  const token = (/** @type {string} */ user, /** @type {Account["tokens"][0]} */ { id, created_at }) => {
    const revoke = () => confirm(`Revoke the token ${id}?`) && desk.attempt("token/remove", { user, id });
    return h("span", { class: "chip", title: `Made ${when(created_at)}` }, h("span", {}, `agac_${id}…`), button("cross", "", revoke, { "aria-label": `Revoke ${id}`, title: "Revoke" }));
  };
  const row = (/** @type {Account} */ it) => [
    described(it.name, it.role),
    h("div", { class: "row" }, it.tokens.map((own) => token(it.name, own)), button("plus", "Token", () => addToken(desk, it.name).catch(trouble.show), { "aria-label": `New token for ${it.name}` })),
    rowButtons(it.name, () => edit(it), () => desk.attempt("user/remove", { id: it.name })),
  ];
  return card(
    ["Users", button("plus", "Add a user", () => edit(undefined))],
    h("p", { class: "muted" }, "They sign in with a password. A token lets another agac use this assistant as that user."),
    trouble.element,
    desk.live((it) => it.users, (all) => rows(all.map(row), "There is none yet. The link that agac ui prints signs in the local admin.")),
  );
}
