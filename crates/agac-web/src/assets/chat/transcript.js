// Draws a session's items as they come. A sub-agent is a transcript within it.

import { ask } from "../api.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { alarm, badge } from "../widgets.js";
import { attachmentName } from "./attachments.js";
import { toolCall } from "./calls.js";
import { follow, SESSIONS } from "./feed.js";
import { markdown, outsideLink } from "./markdown.js";
import { approval, question } from "./prompts.js";

const thought = (/** @type {Node | string} */ text) =>
  h("details", { class: "thinking" }, h("summary", {}, "Thinking"), h("p", {}, text));

export class Transcript {
  /** @type {Map<string, ReturnType<typeof toolCall>>} Those that have no result yet. */
  calls = new Map();
  /** @type {Map<string, import("./prompts.js").Prompt>} Those that have no answer yet. */
  prompts = new Map();
  entries = h("div", { class: "entries" });
  draft = { text: new Text(), thinking: new Text() };
  musing = thought(this.draft.thinking);
  // A screen reader gets the reply once, when it is whole.
  drafted = h("div", { class: "draft", "aria-hidden": "true", hidden: true }, this.musing, h("p", {}, this.draft.text));
  element = h("div", { class: "entries" }, this.entries, this.drafted);

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   * @param {(item: ChatItem) => void} notice Gets each item of its sub-agents.
   * @param {boolean} isSub
   */
  constructor(id, signal, notice, isSub = false) {
    this.id = id;
    this.signal = signal;
    this.notice = notice;
    this.isSub = isSub;
  }

  /** @param {ChatItem} item */
  take(item) {
    switch (item.type) {
      case "user":
        if (!this.isSub) this.add(h("div", { class: "said" }, h("span", { class: "spoken" }, "You: "), h("p", {}, item.text),
          item.attachments?.length > 0 && h("small", {}, icon("clip"), item.attachments.map(attachmentName).join(", "))));
        break;
      case "draft":
      case "delta":
        this.write(item.text ?? "", item.thinking ?? "", item.type === "delta");
        break;
      case "reply":
        this.reply(item);
        break;
      case "result":
        this.calls.get(item.id)?.settle(item);
        this.calls.delete(item.id);
        break;
      case "approval":
      case "question": {
        const respond = (/** @type {object} */ response) => ask(`${SESSIONS}/${this.id}/respond`, {}, { prompt: item.prompt, ...response });
        const prompt = item.type === "approval" ? approval(item, respond) : question(item, respond);
        this.prompts.set(item.prompt, prompt);
        this.add(prompt.element);
        break;
      }
      case "answered":
        this.prompts.get(item.prompt)?.settle(item);
        this.prompts.delete(item.prompt);
        break;
      case "delegated":
        (this.calls.get(item.call)?.element ?? this.entries).append(this.subAgent(item.session, item.task));
        break;
      case "done":
        this.rest();
        if (item.error) this.add(h("p", { class: "notice bad" }, item.error));
        else if (item.stopped) this.add(h("small", {}, "Stopped."));
    }
  }

  /** @param {...(Node | false)} parts */
  add(...parts) {
    this.entries.append(...parts.filter((it) => it !== false));
  }

  /**
   * @param {string} text
   * @param {string} thinking
   * @param {boolean} appends
   */
  write(text, thinking, appends) {
    if (!appends) this.draft.text.data = this.draft.thinking.data = "";
    this.draft.text.appendData(text);
    this.draft.thinking.appendData(thinking);
    this.musing.hidden = this.draft.thinking.length === 0;
    this.musing.open = this.draft.text.length === 0;
    this.drafted.hidden = this.musing.hidden && this.musing.open;
  }

  /** @param {ChatReply} reply */
  reply({ markdown: tree, thinking, calls = [], sources = [] }) {
    this.write("", "", false);
    this.add(
      Boolean(thinking) && thought(thinking),
      tree.length > 0 && h("div", { class: "reply" }, h("span", { class: "spoken" }, "Assistant: "), tree.map(markdown)),
      sources.length > 0 && h("ol", { class: "sources", "aria-label": "Sources" }, sources.map((it) => h("li", {}, outsideLink(it.url, [it.title || it.url])))),
    );
    for (const call of calls) {
      const drawn = toolCall(call);
      this.calls.set(call.id, drawn);
      this.add(drawn.element);
    }
  }

  /** Nothing is under way any more. */
  rest() {
    this.write("", "", false);
    for (const open of [this.calls, this.prompts]) {
      open.forEach((it) => it.settle(null));
      open.clear();
    }
  }

  /**
   * @param {string} id
   * @param {string} task
   */
  subAgent(id, task) {
    const [ended, trouble, state] = [new AbortController(), alarm(), h("span", {}, badge("running"))];
    const signal = AbortSignal.any([this.signal, ended.signal]);
    const inner = new Transcript(id, signal, this.notice, true);
    const element = h("details", { class: "sub", open: true }, h("summary", {}, icon("agent"), h("span", { class: "gist", title: task }, task), state), inner.element, trouble.element);
    const take = (/** @type {ChatItem} */ item) => {
      inner.take(item);
      if (item.type !== "status") this.notice(item);
      if (inner.prompts.size > 0) element.open = true;
      if (item.type !== "done") return;
      fill(state, badge(item.error ? "failed" : item.stopped ? "interrupted" : "done"));
      element.open = false;
      ended.abort();
    };
    follow(id, signal, { take, report: trouble.show, isWatched: () => true, streams: false });
    return element;
  }
}
