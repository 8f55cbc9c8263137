// Shows the two kinds of prompt at which the assistant waits for the user: a request to approve a
// command or an edit, and a question.

import { h, setChildren } from "../dom.js";
import { icon } from "../icons.js";
import { revealInvisible } from "../values.js";
import { badge, button, errorNotice } from "../widgets.js";

/** @typedef {(response: object) => Promise<unknown>} Respond */

/**
 * @typedef {object} PromptView
 * @property {HTMLElement} element
 * @property {(answer: {approved: boolean, text: string | null} | null) => void} finish Shows the
 *   answer, which is null if the work ended without one.
 */

/** An approval is disabled at first, since it may appear under the second click of a double click. */
const APPROVAL_DELAY_MS = 500;

/** @param {string} line */
function diffLineTag(line) {
  if (line.startsWith("+")) return "ins";
  return line.startsWith("-") ? "del" : "span";
}

/**
 * Shows a unified diff without its header, which would only name the file again.
 * @param {string} diff
 */
function diffView(diff) {
  const lines = diff.replace(/^--- .*\n\+\+\+ .*\n|\r?\n$/g, "").split(/\r?\n/);
  return h("pre", { class: "exact diff" }, lines.map((line) => h(diffLineTag(line), {}, revealInvisible(line), "\n")));
}

/** The bottom of a prompt, which holds its buttons, and later its outcome. */
class PromptFooter {
  controls = h("fieldset", { class: "row" });
  error = errorNotice();
  elements = [this.error.element, this.controls];

  /** @param {Respond} respond */
  constructor(respond) {
    this.respond = respond;
  }

  /** @param {object} response */
  async send(response) {
    // The focus moves first, or it would be lost with the button.
    const log = /** @type {HTMLElement | null} */ (this.controls.closest(".log"));
    log?.focus({ preventScroll: true });
    this.controls.disabled = true;
    try {
      await this.respond(response);
      this.error.show(null);
    } catch (error) {
      this.error.show(error);
      this.controls.disabled = false;
    }
  }

  /** @param {import("../dom.js").Child} outcome */
  showOutcome(outcome) {
    this.error.show(null);
    setChildren(this.controls, outcome);
    this.controls.closest(".prompt")?.classList.remove("pending");
  }
}

/** @param {Approval} approval */
function approvalTitle({ tool, command, diff }) {
  if (diff) return "Make this change?";
  return command ? "Run this command?" : `Allow ${tool}?`;
}

/**
 * @param {Approval} approval
 * @param {Respond} respond
 * @returns {PromptView}
 */
export function approvalView(approval, respond) {
  const { reason, command, directory, path, diff } = approval;
  const footer = new PromptFooter(respond);
  footer.controls.append(
    button("check", "Approve", () => footer.send({ approved: true }), { class: "good" }),
    button("cross", "Reject", () => footer.send({ approved: false }), { class: "bad" }),
  );
  footer.controls.disabled = true;
  setTimeout(() => {
    footer.controls.disabled = false;
  }, APPROVAL_DELAY_MS);

  const title = approvalTitle(approval);
  // The heading stays in view while a long command or diff scrolls by.
  const heading = h(
    "header",
    {},
    h("h2", {}, icon("shield"), title),
    path && h("small", {}, h("code", { class: "exact" }, revealInvisible(path))),
    h("small", {}, "It asks because ", revealInvisible(reason), "."),
  );
  const element = h(
    "section",
    { class: "prompt pending", "aria-label": title },
    heading,
    command && h("pre", { class: "exact" }, revealInvisible(command)),
    directory && h("small", {}, "in ", h("code", { class: "exact" }, revealInvisible(directory))),
    diff && diffView(diff),
    footer.elements,
  );
  return {
    element,
    finish(answer) {
      if (answer) footer.showOutcome([badge(answer.approved ? "approved" : "rejected"), h("small", {}, answer.text)]);
      else footer.showOutcome(badge("not answered"));
    },
  };
}

/**
 * Makes a ticked option and a typed answer clear each other, for a question that takes one answer.
 * @param {HTMLInputElement[]} optionInputs
 * @param {HTMLInputElement} freeText
 */
function makeExclusive(optionInputs, freeText) {
  freeText.addEventListener("input", () => {
    for (const input of optionInputs) input.checked = false;
  });
  for (const input of optionInputs) {
    input.addEventListener("input", () => {
      freeText.value = "";
    });
  }
}

/**
 * @param {Question} question
 * @param {Respond} respond
 * @returns {PromptView}
 */
export function questionView({ prompt, question, options, multi_select, allow_free_text, placeholder }, respond) {
  const optionInputs = options.map((value) => h("input", { type: multi_select ? "checkbox" : "radio", name: "choice", value }));
  const freeText = h("input", {
    "aria-label": "Your own answer",
    placeholder: placeholder || "Your own answer",
    hidden: options.length > 0 && !allow_free_text,
  });
  // The typed answer is kept for a reload.
  const draftKey = `answer to ${prompt}`;
  freeText.value = sessionStorage.getItem(draftKey) ?? "";
  if (!multi_select) makeExclusive(optionInputs, freeText);
  const labels = optionInputs.map((input) => h("label", {}, input, h("span", {}, input.value)));
  const inputs = h("div", { class: "choices" }, labels, freeText);
  const currentResponse = () => ({
    choices: optionInputs.filter((input) => input.checked).map((input) => input.value),
    text: freeText.value.trim() || undefined,
  });

  const submit = h("button", { class: "primary", disabled: freeText.value.trim() === "" }, "Answer");
  const footer = new PromptFooter(respond);
  footer.controls.append(submit);
  const element = h("form", { class: "prompt pending", "aria-label": "A question" }, h("h2", {}, question), inputs, footer.elements);
  element.addEventListener("input", () => {
    const { choices, text } = currentResponse();
    submit.disabled = choices.length === 0 && !text;
    sessionStorage.setItem(draftKey, freeText.value);
  });
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    footer.send(currentResponse());
  });
  return {
    element,
    finish(answer) {
      inputs.remove();
      sessionStorage.removeItem(draftKey);
      footer.showOutcome(answer?.text ? h("span", { class: "muted" }, answer.text.replaceAll("\n", " · ")) : badge("not answered"));
    },
  };
}
