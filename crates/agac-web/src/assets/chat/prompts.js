// What the assistant waits for: an approval, or the answer to a question.

import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { alarm, badge, button } from "../widgets.js";

/** @typedef {(response: object) => Promise<unknown>} Respond */
/** @typedef {{element: HTMLElement, settle: (answer: {approved: boolean, text: string | null} | null) => void}} Prompt */

/** Controls, blanks other than the space, and what reorders text or takes no room. */
const UNSEEN = /((?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** An approval may come up just where the last one was, under the second half of a double click. */
const ARMING_MS = 500;

/** Text with nothing hidden in it. */
export function exact(/** @type {string} */ text) {
  const code = (/** @type {string} */ it) => `U+${it.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, at) => (at % 2 ? h("mark", { title: "A character that would not show" }, code(part)) : part));
}

/** @param {string} text A unified diff, whose head would only name the file again. */
function diff(text) {
  const lines = text.replace(/^--- .*\n\+\+\+ .*\n|\r?\n$/g, "").split(/\r?\n/);
  const tag = (/** @type {string} */ line) => (line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span");
  return h("pre", { class: "exact diff" }, lines.map((line) => h(tag(line), {}, exact(line), "\n")));
}

/**
 * The buttons of a prompt, and then its outcome.
 * @param {Respond} respond
 */
function footer(respond) {
  const [row, trouble] = [h("fieldset", { class: "row" }), alarm()];
  const send = async (/** @type {object} */ response) => {
    // Else the focus would be lost with the button.
    /** @type {HTMLElement | null} */ (row.closest(".log"))?.focus({ preventScroll: true });
    row.disabled = true;
    await respond(response).then(() => trouble.show(null), (error) => {
      trouble.show(error);
      row.disabled = false;
    });
  };
  const close = (/** @type {import("../dom.js").Child} */ outcome) => {
    trouble.show(null);
    fill(row, outcome);
    row.closest(".prompt")?.classList.remove("pending");
  };
  return { row, parts: [trouble.element, row], send, close };
}

/**
 * @param {Approval} asked
 * @param {Respond} respond
 * @returns {Prompt}
 */
export function approval({ tool, reason, command, directory, path, diff: change }, respond) {
  const { row, parts, send, close } = footer(respond);
  fill(row, button("check", "Approve", () => send({ approved: true }), { class: "good" }), button("cross", "Reject", () => send({ approved: false }), { class: "bad" }));
  row.disabled = true;
  setTimeout(() => (row.disabled = false), ARMING_MS);
  const title = change ? "Make this change?" : command ? "Run this command?" : `Allow ${tool}?`;
  const element = h(
    "section",
    { class: "prompt pending", "aria-label": title },
    h("h2", {}, icon("shield"), title),
    h("small", {}, "It asks because ", exact(reason), "."),
    command && h("pre", { class: "exact" }, exact(command)),
    directory && h("small", {}, "in ", h("code", { class: "exact" }, exact(directory))),
    path && h("small", {}, h("code", { class: "exact" }, exact(path))),
    change && diff(change),
    parts,
  );
  return {
    element,
    settle: (answer) => close(answer ? [badge(answer.approved ? "approved" : "rejected"), h("small", {}, answer.text)] : badge("not answered")),
  };
}

/**
 * @param {Question} asked
 * @param {Respond} respond
 * @returns {Prompt}
 */
export function question({ question, options, multi_select, allow_free_text, placeholder }, respond) {
  const { row, parts, send, close } = footer(respond);
  const boxes = options.map((value) => h("input", { type: multi_select ? "checkbox" : "radio", name: "choice", value }));
  const own = h("input", { "aria-label": "Your own answer", placeholder: placeholder || "Your own answer", hidden: options.length > 0 && !allow_free_text });
  const choices = h("div", { class: "choices" }, boxes.map((box) => h("label", {}, box, h("span", {}, box.value))), own);
  const answer = h("button", { class: "primary", disabled: true }, "Answer");
  const given = () => ({ choices: boxes.filter((it) => it.checked).map((it) => it.value), text: own.value.trim() || undefined });
  const oninput = () => (answer.disabled = given().choices.length === 0 && !given().text);
  if (!multi_select) {
    own.addEventListener("input", () => boxes.forEach((box) => (box.checked = false)));
    boxes.forEach((box) => box.addEventListener("input", () => (own.value = "")));
  }
  fill(row, answer);
  const element = h("form", { class: "prompt pending", "aria-label": "A question", oninput }, h("h2", {}, question), choices, parts);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    send(given());
  });
  return {
    element,
    settle(answer) {
      choices.remove();
      close(answer?.text ? h("span", { class: "muted" }, answer.text.replaceAll("\n", " · ")) : badge("not answered"));
    },
  };
}
