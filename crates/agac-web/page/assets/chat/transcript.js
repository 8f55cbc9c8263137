// Draws the items of a chat session as they arrive: messages, replies, tool calls and prompts. A
// sub-agent has a session of its own, which is drawn as a transcript within its parent's.

import { postJson } from "../api.js";
import { h, setChildren } from "../dom.js";
import { icon } from "../icons.js";
import { userText } from "../values.js";
import { badge, button, errorNotice } from "../widgets.js";
import { attachmentName } from "./attachments.js";
import { toolCallView } from "./calls.js";
import { followSession, SESSIONS_ROUTE } from "./feed.js";
import { externalLink, renderMarkdown } from "./markdown.js";
import { approvalView, questionView } from "./prompts.js";

/**
 * @typedef {object} TranscriptHost
 * @property {(item: ChatItem) => void} onSubAgentItem
 * @property {(message: SentMessage) => unknown} [retry] Sends a message again. A sub-agent has none.
 */

/** @param {Node | string} text */
function thinkingDetails(text) {
  return h("details", { class: "thinking" }, h("summary", {}, "Thinking"), h("p", {}, text));
}

/**
 * Builds a label that only a screen reader gets.
 * @param {string} text
 */
function speakerLabel(text) {
  return h("span", { class: "spoken" }, text);
}

/** @param {{text: string, attachments: Attachment[]}} message */
function userMessage({ text, attachments }) {
  const attached = attachments?.length > 0 && h("small", {}, icon("clip"), attachments.map(attachmentName).join(", "));
  return h("div", { class: "said" }, speakerLabel("You: "), h("p", {}, userText(text)), attached);
}

/** @param {{error: string | null, stopped: boolean}} done */
function finalStatus({ error, stopped }) {
  if (error) return "failed";
  return stopped ? "interrupted" : "done";
}

/** The reply that the model is still writing, as plain text. */
class DraftReply {
  text = new Text();
  thinking = new Text();
  thinkingElement = thinkingDetails(this.thinking);
  // A screen reader gets the reply only once, when it is whole.
  element = h("div", { class: "draft", "aria-hidden": "true", hidden: true }, this.thinkingElement, h("p", {}, this.text));

  /** @param {{text?: string, thinking?: string}} delta */
  append({ text, thinking }) {
    this.text.appendData(text ?? "");
    this.thinking.appendData(thinking ?? "");
    this.updateVisibility();
  }

  /** @param {{text?: string, thinking?: string}} draft */
  replace({ text, thinking }) {
    this.text.data = text ?? "";
    this.thinking.data = thinking ?? "";
    this.updateVisibility();
  }

  clear() {
    this.replace({});
  }

  updateVisibility() {
    const hasText = this.text.length > 0;
    const hasThinking = this.thinking.length > 0;
    this.thinkingElement.hidden = !hasThinking;
    this.thinkingElement.open = !hasText;
    this.element.hidden = !hasText && !hasThinking;
  }
}

export class Transcript {
  /** @type {Map<string, ReturnType<typeof toolCallView>>} The calls without a result yet, by id. */
  pendingCalls = new Map();
  /** @type {Map<string, import("./prompts.js").PromptView>} The prompts without an answer yet, by id. */
  pendingPrompts = new Map();
  /** @type {SentMessage | null} The message that is being worked on, or was last. */
  message = null;
  /** Whether the model has said or done anything about that message. */
  hasReply = false;
  /** Whether its latest reply had neither text nor a call. */
  isLastReplyEmpty = false;
  retryRow = h("div", { class: "row" });
  entries = h("div", { class: "entries" });
  draft = new DraftReply();
  element = h("div", { class: "entries" }, this.entries, this.draft.element);

  /**
   * @param {string} sessionId
   * @param {AbortSignal} signal
   * @param {TranscriptHost} host
   */
  constructor(sessionId, signal, host) {
    this.sessionId = sessionId;
    this.signal = signal;
    this.host = host;
  }

  /** @param {ChatItem} item */
  addItem(item) {
    switch (item.type) {
      case "user":
        this.addMessage(item);
        break;
      case "draft":
        this.draft.replace(item);
        break;
      case "delta":
        this.draft.append(item);
        break;
      case "reply":
        this.addReply(item);
        break;
      case "result":
        this.pendingCalls.get(item.id)?.finish(item);
        this.pendingCalls.delete(item.id);
        break;
      case "approval":
      case "question":
        this.addPrompt(item);
        break;
      case "answered":
        this.pendingPrompts.get(item.prompt)?.finish(item);
        this.pendingPrompts.delete(item.prompt);
        break;
      case "delegated": {
        const parent = this.pendingCalls.get(item.call)?.element ?? this.entries;
        parent.append(this.subAgentView(item.session, item.task));
        break;
      }
      case "done":
        this.addEnding(item);
    }
  }

  /** @param {SentMessage} message */
  addMessage(message) {
    this.message = message;
    this.hasReply = false;
    this.isLastReplyEmpty = false;
    this.retryRow.remove();
    this.entries.append(userMessage(message));
  }

  /** @param {{error: string | null, stopped: boolean}} done */
  addEnding({ error, stopped }) {
    this.abandonPending();
    if (error) this.entries.append(h("p", { class: "notice bad" }, error));
    else if (stopped) this.entries.append(h("small", {}, "Stopped."));
    else if (this.isLastReplyEmpty) this.entries.append(h("p", { class: "notice warn" }, "The model's reply was empty."));
    else return;
    const { message, host: { retry } } = this;
    if (!message || !retry) return;
    const note = !this.hasReply && h("small", {}, "Unless you retry, the model will not see this message again.");
    setChildren(this.retryRow, button("retry", "Retry", () => retry(message)), note);
    this.entries.append(this.retryRow);
  }

  /** @param {ChatReply} reply */
  addReply({ markdown, thinking, calls = [], sources = [] }) {
    this.draft.clear();
    this.isLastReplyEmpty = markdown.length === 0 && calls.length === 0;
    if (this.message && !this.hasReply && !this.isLastReplyEmpty) {
      // The panel puts the model's name in place of its id.
      this.entries.append(h("small", { "data-model": this.message.model }, this.message.model));
    }
    this.hasReply ||= !this.isLastReplyEmpty;
    if (thinking) this.entries.append(thinkingDetails(thinking));
    if (markdown.length > 0) {
      this.entries.append(h("div", { class: "reply" }, speakerLabel("Assistant: "), markdown.map(renderMarkdown)));
    }
    if (sources.length > 0) {
      const links = sources.map(({ url, title }) => h("li", {}, externalLink(url, [title || url])));
      this.entries.append(h("ol", { class: "sources", "aria-label": "Sources" }, links));
    }
    for (const call of calls) {
      const view = toolCallView(call);
      this.pendingCalls.set(call.id, view);
      this.entries.append(view.element);
    }
  }

  /** @param {Approval | Question} item */
  addPrompt(item) {
    const respond = (/** @type {object} */ response) =>
      postJson(`${SESSIONS_ROUTE}/${this.sessionId}/respond`, { prompt: item.prompt, ...response });
    const view = item.type === "approval" ? approvalView(item, respond) : questionView(item, respond);
    this.pendingPrompts.set(item.prompt, view);
    this.entries.append(view.element);
  }

  /** Marks the calls and prompts that are still open as stopped, once the work has ended. */
  abandonPending() {
    this.draft.clear();
    for (const pending of [this.pendingCalls, this.pendingPrompts]) {
      for (const view of pending.values()) view.finish(null);
      pending.clear();
    }
  }

  /**
   * Follows a sub-agent's session in a section of its own, which collapses when it is done.
   * @param {string} sessionId
   * @param {string} task
   */
  subAgentView(sessionId, task) {
    const following = new AbortController();
    const signal = AbortSignal.any([this.signal, following.signal]);
    const transcript = new Transcript(sessionId, signal, { onSubAgentItem: this.host.onSubAgentItem });
    const status = h("span", {}, badge("running"));
    const loadError = errorNotice();
    const summary = h("summary", {}, icon("agent"), h("span", { class: "gist", title: task }, task), status);
    const element = h("details", { class: "sub", open: true }, summary, transcript.element, loadError.element);
    const onItem = (/** @type {ChatItem} */ item) => {
      // The sub-agent's only message is its task, which the summary shows.
      if (item.type !== "user") transcript.addItem(item);
      if (item.type !== "status") this.host.onSubAgentItem(item);
      if (transcript.pendingPrompts.size > 0) element.open = true;
      if (item.type === "done") {
        setChildren(status, badge(finalStatus(item)));
        element.open = false;
        following.abort();
      }
    };
    followSession(sessionId, signal, { onItem, showError: loadError.show, isWatched: () => true, mayStream: false });
    return element;
  }
}
