// The assistant's panel, and the button that opens it. Each tab remembers its own chat.

import { ask, poll } from "../api.js";
import { fill, h, refresh } from "../dom.js";
import { icon } from "../icons.js";
import { alarm, button } from "../widgets.js";
import { Composer } from "./composer.js";
import { follow, SESSIONS } from "./feed.js";
import { cost, sessionList, tokens } from "./sessions.js";
import { Transcript } from "./transcript.js";

const NARROW = matchMedia("(width < 820px)");
/** Further from the end than this, in pixels, the user is reading, and is not scrolled. */
const NEAR_END = 40;

const advice = (/** @type {string} */ title, /** @type {import("../dom.js").Child[]} */ ...lines) =>
  h("div", { class: "empty" }, icon("chat"), h("h2", {}, title), lines.map((it) => h("p", {}, it)));

export class Panel {
  /** @type {ChatOffer | null} */
  offer = null;
  /** @type {ChatSummary[]} */
  sessions = [];
  /** @type {string | null} Null until the first message of a new chat. */
  id = null;
  /** @type {ChatSummary | null} */
  summary = null;
  /** The chat's past has been drawn, so what comes now is news. */
  isLoaded = false;
  /** This tab saw the work begin, so the assistant may take it to other pages. */
  isLed = false;
  sticksToEnd = true;
  leaving = new AbortController();
  wake = () => {};

  heading = h("h2", {}, "Assistant");
  spent = h("small");
  setup = h("div", { class: "setup" });
  content = h("div", { role: "log", "aria-label": "Conversation" });
  activity = h("small", { class: "activity", role: "status" });
  log = h("div", { class: "log", tabindex: 0 }, this.content, this.activity);
  refused = alarm();
  lost = alarm();
  /** Why the settings or the list cannot be read. It shows only if `lost` does not say so already. */
  unread = alarm();
  list = sessionList((id) => this.choose(id), (it) => this.remove(it));
  launcher = button("chat", "Assistant", () => this.toggle(!this.isOpen), { class: "launcher", "aria-controls": "chat" });

  /** @param {ChatPage} page */
  constructor(page) {
    this.page = page;
    this.composer = new Composer(page, (post) => this.send(post), () => this.stop());
    const header = h("header", {}, this.heading, this.spent, button("cross", "", () => this.toggle(false), { "aria-label": "Close the assistant" }));
    this.element = h("section", { id: "chat", class: "chat", "aria-label": "Assistant", hidden: sessionStorage.getItem("chat open") !== "true" },
      header, this.setup, this.log, this.lost.element, this.unread.element, this.refused.element, this.composer.element);
    this.unread.element.classList.add("echo");
    for (const part of [this.element, this.list.element]) {
      part.addEventListener("keydown", (event) => {
        // The view's own keys, which decide reviews, must not get what is typed here.
        event.stopPropagation();
        if (event.key === "Escape" && !event.isComposing) this.toggle(false);
      });
    }
    let top = 0;
    this.log.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.log;
      this.sticksToEnd = scrollHeight - scrollTop - clientHeight < NEAR_END || (this.sticksToEnd && scrollTop >= top);
      top = scrollTop;
    });
    this.log.addEventListener("click", (event) => event.target instanceof Element && event.target.closest("summary") && (this.sticksToEnd = false));
    const observer = new ResizeObserver(() => this.sticksToEnd && (this.log.scrollTop = this.log.scrollHeight));
    [this.content, this.activity, this.log].forEach((it) => observer.observe(it));
    NARROW.addEventListener("change", () => this.placeList());
    this.open(sessionStorage.getItem("chat"));
    this.reread = poll(new AbortController().signal, () => this.look(), this.unread.show);
  }

  get isOpen() {
    return !this.element.hidden;
  }

  isWatched() {
    return this.isOpen || this.sessions.some((it) => it.working);
  }

  /** Beside the panel if there is room, and else within it. */
  placeList() {
    if (NARROW.matches) this.setup.before(this.list.element);
    else this.launcher.before(this.list.element);
  }

  /** @param {Attachment | null} onScreen */
  see(onScreen) {
    this.composer.attachments.onScreen = onScreen;
    this.composer.attachments.draw();
  }

  async look() {
    /** @type {ChatOffer} */
    const offer = await ask("api/assistant");
    this.sessions = offer.enabled ? await ask(SESSIONS) : [];
    this.composer.offer((this.offer = offer));
    this.draw();
    return this.isWatched() ? 4000 : 15_000;
  }

  /** @param {boolean} isOpen */
  toggle(isOpen) {
    this.element.hidden = !isOpen;
    sessionStorage.setItem("chat open", String(isOpen));
    this.draw();
    this.reread();
    (!isOpen ? this.launcher : this.composer.element.hidden ? (this.setup.querySelector("a") ?? this.launcher) : this.composer.text).focus();
  }

  /** @param {string | null} id */
  choose(id) {
    this.composer.attachments.clear();
    this.composer.setSafe(true);
    this.open(id);
    this.composer.text.focus();
  }

  /** @param {string | null} id */
  open(id) {
    this.leaving.abort();
    const { signal } = (this.leaving = new AbortController());
    Object.assign(this, { id, summary: null, isLoaded: false, isLed: false, sticksToEnd: true });
    sessionStorage.setItem("chat", id ?? "");
    [this.refused, this.lost].forEach((it) => it.show(null));
    this.composer.setBusy(false);
    this.content.ariaLive = "off";
    if (id) {
      const transcript = new Transcript(id, signal, (item) => this.notice(item, false));
      const take = (/** @type {ChatItem} */ item) => {
        transcript.take(item);
        this.notice(item, true);
      };
      const report = (/** @type {unknown} */ error) => (error instanceof Error && error.cause === 404 ? this.open(null) : this.lost.show(error));
      this.wake = follow(id, signal, { take, report, isWatched: () => this.isWatched(), streams: true });
      fill(this.content, transcript.element);
    } else {
      fill(this.content, advice("What shall we work on?", "It can explain a workflow, find out why records failed, and edit and check the files for you."));
    }
    this.draw();
  }

  /**
   * What an item means beyond the transcript.
   * @param {ChatItem} item
   * @param {boolean} isOwn It is not a sub-agent's.
   */
  notice(item, isOwn) {
    if (item.type === "delta" || item.type === "draft") return;
    if (item.type === "status") {
      if (!this.isLoaded && item.working) this.isLed = true;
      [this.summary, this.isLoaded, this.content.ariaLive] = [item, true, "polite"];
      this.composer.setBusy(item.working);
    } else if (!this.isLoaded) {
      return;
    } else if (item.type === "navigate" && this.isLed) {
      this.page.visit(item.path);
    } else if (item.type === "result" && (item.name === "bash" || (item.name === "patch" && !item.is_error))) {
      this.page.reread();
    } else if (item.type === "done" && isOwn) {
      this.isLed = false;
    }
    this.draw();
  }

  /** @param {object} post */
  async send(post) {
    try {
      if (!this.id) {
        const id = crypto.randomUUID();
        await ask(SESSIONS, {}, { id });
        this.open(id);
        this.isLoaded = true;
      }
      this.isLed = this.sticksToEnd = true;
      await ask(`${SESSIONS}/${this.id}/messages`, {}, post);
      this.refused.show(null);
      this.wake();
      return true;
    } catch (error) {
      this.refused.show(error);
      return false;
    }
  }

  stop() {
    if (this.id) ask(`${SESSIONS}/${this.id}/cancel`, {}, {}).then(this.wake, this.refused.show);
  }

  /** @param {ChatSummary} session */
  remove({ id, title }) {
    if (!confirm(`Delete the chat “${title}”?`)) return;
    ask(`${SESSIONS}/${id}/delete`, {}, {}).then(() => {
      this.sessions = this.sessions.filter((it) => it.id !== id);
      if (id === this.id) this.choose(null);
      this.draw();
    }, this.refused.show);
  }

  /** What stands between the user and a chat. */
  obstacle() {
    if (!this.offer || (this.offer.enabled && this.offer.models.length > 0)) return null;
    const task = [!this.offer.enabled && "turn it on", this.offer.models.length === 0 && "add a model"].filter(Boolean).join(" and ");
    const onclick = () => NARROW.matches && this.toggle(false);
    return advice(
      this.offer.enabled ? "The assistant has no model" : "The assistant is off",
      this.page.isAdmin ? [h("a", { href: "#/agent-settings", onclick }, "Open the settings"), ` to ${task}.`] : `Ask an admin to ${task} in the settings.`,
    );
  }

  draw() {
    const { summary, offer } = this;
    const isReady = offer !== null && offer.enabled && offer.models.length > 0;
    refresh(this.setup, offer, () => this.obstacle());
    this.setup.hidden = isReady;
    this.log.hidden = this.composer.element.hidden = !isReady;
    this.list.element.hidden = !isReady || !this.isOpen;

    // The open chat's own news is mostly fresher than the list's.
    if (summary) {
      const at = this.sessions.findIndex((it) => it.id === summary.id);
      if (at < 0) this.sessions.unshift(summary);
      else if (summary.updated_at >= this.sessions[at].updated_at) this.sessions[at] = summary;
    }
    this.list.draw(this.sessions, this.id);
    this.heading.title = this.heading.textContent = summary?.title || "Assistant";
    Object.assign(this.spent, { textContent: summary ? cost(summary) : "", title: summary ? tokens(summary) : "" });

    const isAsking = this.content.querySelector(".pending") !== null;
    const words = isAsking ? "Waiting for you" : summary?.working ? "Working…" : "";
    refresh(this.activity, words, () => words);
    this.launcher.ariaExpanded = String(this.isOpen);
    this.launcher.classList.toggle("working", this.sessions.some((it) => it.working));
    refresh(this.launcher, isAsking, () => [icon("chat"), h("span", {}, isAsking ? "Assistant needs you" : "Assistant")]);
  }
}
