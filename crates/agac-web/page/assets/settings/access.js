// The settings cards for users and their tokens, and for remote nodes, which are other agac servers
// whose assistant this one may ask.

import { h } from "../dom.js";
import { formatTime } from "../format.js";
import { button, card, errorNotice } from "../widgets.js";
import { ID_PATTERN, inputField, labelled, MAX_TIMEOUT_SECONDS, openDialog, rowButtons, rowList, selectInput, titleWithNote } from "./forms.js";

/** @type {Pair[]} */
const ROLES = [
  ["viewer", "viewer: reads"],
  ["operator", "operator: also starts and steps runs"],
  ["developer", "developer: also runs commands and edits files"],
  ["admin", "admin: also changes these settings"],
];
const SECRET_INPUT = { type: "password", autocomplete: "new-password" };
const DEFAULT_NODE_TIMEOUT_SECONDS = 300;

/**
 * @param {SettingsContext} context
 * @param {RemoteNode} [node] Without it, the dialog adds a node.
 */
function openNodeDialog(context, node) {
  const body = [
    inputField("Name", "name", node?.name, {
      required: true,
      readonly: Boolean(node),
      pattern: ID_PATTERN,
      hint: "Lowercase letters, digits and hyphens. The model picks a node by it.",
    }),
    inputField("URL", "url", node?.url, { type: "url", required: true, hint: "It must be https, unless it is on this machine." }),
    inputField("Token", "token", "", {
      ...SECRET_INPUT,
      required: !node,
      hint: node ? "Leave this empty to keep it; a new URL needs it again." : "Made on that node's settings page, under Users.",
    }),
    inputField("Timeout in seconds", "timeout", node?.timeout ?? DEFAULT_NODE_TIMEOUT_SECONDS, { type: "number", min: 1, max: MAX_TIMEOUT_SECONDS, required: true }),
  ];
  openDialog(node ? `Edit ${node.name}` : "Add a node", body, async (values) => {
    const name = values.text("name");
    if (!node && context.settings.nodes.some((other) => other.name === name)) throw new Error("Another node has that name.");
    await context.save("node", { name, url: values.text("url"), token: values.text("token") ?? "", timeout: values.number("timeout") }, node?.version);
  });
}

/** @param {SettingsContext} context */
export function nodesCard(context) {
  const row = (/** @type {RemoteNode} */ node) => [
    titleWithNote(node.name, `${node.url} · ${node.timeout} s`),
    rowButtons(node.name, () => openNodeDialog(context, node), () => context.trySave("node/remove", { id: node.name }, node.version)),
  ];
  return card(
    ["Remote nodes", button("plus", "Add a node", () => openNodeDialog(context))],
    h("p", { class: "muted" }, "A node is another agac ui, whose assistant this one may ask. It applies its own policy and the token's role, in safe mode."),
    context.watch((settings) => settings.nodes, (nodes) => rowList(nodes.map(row), "There is none yet.")),
  );
}

/**
 * @param {SettingsContext} context
 * @param {Account} [account] Without it, the dialog adds a user.
 */
function openUserDialog(context, account) {
  const body = [
    inputField("Name", "name", account?.name, { required: true, readonly: Boolean(account) }),
    labelled("Role", selectInput("role", ROLES, account?.role ?? "viewer"), "A developer can do all that the server's account on the machine can."),
    inputField("Password", "password", "", {
      ...SECRET_INPUT,
      required: true,
      minlength: 12,
      hint: account ? "Saving signs the user out, and revokes their tokens." : "At least 12 characters",
    }),
  ];
  openDialog(account ? `Edit ${account.name}` : "Add a user", body, async (values) => {
    const name = values.text("name");
    if (!account && context.settings.users.some((other) => other.name === name)) throw new Error("Another user has that name.");
    await context.save("user", { name, role: values.text("role"), password: values.raw("password") }, account?.version);
  });
}

/**
 * Creates a token for a user, and shows it this one time.
 * @param {SettingsContext} context
 * @param {string} user
 */
async function addToken(context, user) {
  /** @type {{token: string}} */
  const { token } = await context.save("token", { user });
  const input = h("input", { class: "pattern", value: token, readonly: true });
  input.addEventListener("focus", () => input.select());
  openDialog(`A token for ${user}`, labelled("Token", input, "Copy it now. Only its hash is stored, so it cannot be shown again."));
}

/**
 * @param {SettingsContext} context
 * @param {string} user
 * @param {Account["tokens"][number]} token
 */
function tokenChip(context, user, { id, created_at }) {
  const revoke = () => confirm(`Revoke the token ${id}?`) && context.trySave("token/remove", { user, id });
  return h(
    "span",
    { class: "chip", title: `Made ${formatTime(created_at)}` },
    h("span", {}, `agac_${id}…`),
    button("cross", "", revoke, { "aria-label": `Revoke ${id}`, title: "Revoke" }),
  );
}

/** @param {SettingsContext} context */
export function usersCard(context) {
  const tokenError = errorNotice();

  /** @param {Account} account */
  function row(account) {
    const { name, role, tokens } = account;
    const newToken = button("plus", "Token", () => addToken(context, name).catch(tokenError.show), { "aria-label": `New token for ${name}` });
    return [
      titleWithNote(name, role),
      h("div", { class: "row" }, tokens.map((token) => tokenChip(context, name, token)), newToken),
      rowButtons(name, () => openUserDialog(context, account), () => context.trySave("user/remove", { id: name }, account.version)),
    ];
  }

  const emptyText = "There is none yet. The link that agac ui prints signs in the local admin.";
  return card(
    ["Users", button("plus", "Add a user", () => openUserDialog(context))],
    h("p", { class: "muted" }, "They sign in with a password. A token lets another agac use this assistant as that user."),
    tokenError.element,
    context.watch((settings) => settings.users, (users) => rowList(users.map(row), emptyText)),
  );
}
