// The assistant's panel, with the button that opens it. It holds the open chat's transcript, the
// form for the next message, and the list of chats. Each browser tab remembers its own open chat.

import { getJson, hasStatus, NOT_FOUND, poll, postJson } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { icon } from "../icons.js";
import { button, errorNotice } from "../widgets.js";
import { Composer } from "./composer.js";
import { followSession, SESSIONS_ROUTE } from "./feed.js";
import { formatSessionCost, formatSessionTokens, sessionList } from "./sessions.js";
import { Transcript } from "./transcript.js";

const NARROW_SCREEN = matchMedia("(width < 820px)");
/** The log stops scrolling automatically once the user is further than this from its end. */
const NEAR_END_PIXELS = 40;
const WATCHED_POLL_MS = 2500;
const UNWATCHED_POLL_MS = 15_000;
// These are keys in `sessionStorage`.
const IS_OPEN_KEY = "chat open";
const SESSION_ID_KEY = "chat";

/**
 * @param {string} title
 * @param {import("../dom.js").Child} advice
 */
function placeholder(title, advice) {
  return h("div", { class: "empty" }, icon("chat"), h("h2", {}, title), h("p", {}, advice));
}

export class ChatPanel {
  /** @type {ChatOptions | null} */
  options = null;
  /** @type {ChatSummary[]} */
  sessions = [];
  /** @type {string | null} The id of the open chat. A new chat has none until its first message. */
  sessionId = null;
  /** @type {ChatSummary | null} The latest status of the open chat. */
  summary = null;
  /** Whether the chat's history has been drawn, so that any further item is a new one. */
  isLoaded = false;
  /**
   * Whether the assistant may open other views in this tab. It may once the tab has seen it
   * working.
   */
  mayNavigate = false;
  /** Whether the log scrolls to its end as it grows. */
  sticksToEnd = true;
  /** This is aborted when another chat is opened. */
  sessionLifetime = new AbortController();
  pollSessionNow = () => {};
  /** @type {Promise<unknown>} This settles once the latest message has reached the server, or failed to. */
  sending = Promise.resolve();
  /** Whether Stop was pressed since the latest message, which is then not sent if it has yet to be. */
  isStopRequested = false;

  heading = h("h2", {}, "Assistant");
  cost = h("small");
  setup = h("div", { class: "setup" });
  content = h("div", { role: "log", "aria-label": "Conversation" });
  activity = h("small", { class: "activity", role: "status" });
  log = h("div", { class: "log", tabindex: 0 }, this.content, this.activity);
  /** Says why the server refused what the user did. */
  requestError = errorNotice();
  /** Says why the open chat cannot be read. */
  sessionError = errorNotice();
  /** Says why the options or the list cannot be read. CSS hides it while `sessionError` shows. */
  listError = errorNotice();
  list = sessionList((id) => this.switchTo(id), (session) => this.deleteSession(session));
  launcher = button("chat", "Assistant", () => this.setOpen(!this.isOpen), { class: "launcher", "aria-controls": "chat" });

  /** @param {ChatHost} host */
  constructor(host) {
    this.host = host;
    this.composer = new Composer(host, {
      send: (message) => {
        const isAccepted = this.send(message);
        this.sending = isAccepted;
        return isAccepted;
      },
      stop: () => this.control("cancel"),
      turnOnSafeMode: () => this.control("safe-mode"),
    });
    const close = button("cross", "", () => this.setOpen(false), { "aria-label": "Close the assistant" });
    this.element = h(
      "section",
      { id: "chat", class: "chat", "aria-label": "Assistant", hidden: sessionStorage.getItem(IS_OPEN_KEY) !== "true" },
      h("header", {}, this.heading, this.cost, close),
      this.setup,
      this.log,
      this.sessionError.element,
      this.listError.element,
      this.requestError.element,
      this.composer.element,
    );
    this.listError.element.classList.add("echo");
    this.closeOnEscape();
    this.keepLogAtEnd();
    NARROW_SCREEN.addEventListener("change", () => this.placeSessionList());
    this.openSession(sessionStorage.getItem(SESSION_ID_KEY) || null);
    this.pollNow = poll(new AbortController().signal, () => this.reloadOptionsAndList(), this.listError.show);
  }

  closeOnEscape() {
    for (const part of [this.element, this.list.element]) {
      part.addEventListener("keydown", (event) => {
        if (event.key === "Escape" && !event.isComposing) this.setOpen(false);
      });
    }
  }

  /** Scrolls the log as it grows, until the user scrolls up or expands something in it. */
  keepLogAtEnd() {
    let lastScrollTop = 0;
    this.log.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.log;
      if (scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) this.sticksToEnd = true;
      else if (scrollTop < lastScrollTop) this.sticksToEnd = false;
      lastScrollTop = scrollTop;
    });
    this.log.addEventListener("click", (event) => {
      if (event.target instanceof Element && event.target.closest("summary")) this.sticksToEnd = false;
    });
    const observer = new ResizeObserver(() => {
      if (this.sticksToEnd) this.log.scrollTop = this.log.scrollHeight;
    });
    for (const part of [this.content, this.activity, this.log]) observer.observe(part);
  }

  get isOpen() {
    return !this.element.hidden;
  }

  /** Whether the assistant is turned on and has a model. */
  get isReady() {
    return this.options !== null && this.options.enabled && this.options.models.length > 0;
  }

  get isAnySessionWorking() {
    return this.sessions.some((session) => session.working);
  }

  /** Whether the user would notice a change: in the panel, or on the button that opens it. */
  get isWatched() {
    return this.isOpen || this.isAnySessionWorking;
  }

  /** Puts the list of chats in the sidebar if there is room, and otherwise within the panel. */
  placeSessionList() {
    if (NARROW_SCREEN.matches) this.setup.before(this.list.element);
    else this.launcher.before(this.list.element);
  }

  /** @param {Attachment | null} onScreen The workflow and the run that the user is viewing. */
  setOnScreen(onScreen) {
    this.composer.attachments.onScreen = onScreen;
    this.composer.attachments.draw();
  }

  async reloadOptionsAndList() {
    /** @type {ChatOptions} */
    const options = await getJson("api/assistant");
    this.sessions = options.enabled ? await getJson(SESSIONS_ROUTE) : [];
    this.options = options;
    this.composer.setOptions(options);
    this.draw();
    return this.isWatched ? WATCHED_POLL_MS : UNWATCHED_POLL_MS;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    this.element.hidden = !isOpen;
    sessionStorage.setItem(IS_OPEN_KEY, String(isOpen));
    this.draw();
    this.pollNow();
    if (!isOpen) this.launcher.focus();
    else if (this.isReady) this.composer.textarea.focus();
    else (this.setup.querySelector("a") ?? this.launcher).focus();
  }

  /**
   * Opens the chat that the user chose, with the default attachments and safe mode on.
   * @param {string | null} id This is null for a new chat.
   */
  switchTo(id) {
    this.composer.attachments.reset();
    this.composer.setSafeMode(true);
    this.openSession(id);
    this.composer.textarea.focus();
  }

  /** @param {string | null} id This is null for a new chat. */
  openSession(id) {
    this.sessionLifetime.abort();
    this.sessionLifetime = new AbortController();
    this.sessionId = id;
    this.summary = null;
    this.isLoaded = false;
    this.mayNavigate = false;
    this.sticksToEnd = true;
    sessionStorage.setItem(SESSION_ID_KEY, id ?? "");
    this.requestError.show(null);
    this.sessionError.show(null);
    this.composer.setBusy(false);
    this.composer.setSession(id, {});
    // A screen reader should not read out the whole history.
    this.content.ariaLive = "off";
    if (id) {
      this.showTranscript(id);
    } else {
      const advice = "It can explain a workflow, find out why records failed, and edit and check the files for you.";
      setChildren(this.content, placeholder("What shall we work on?", advice));
    }
    this.draw();
  }

  /** @param {string} id */
  showTranscript(id) {
    const { signal } = this.sessionLifetime;
    const transcript = new Transcript(id, signal, {
      onSubAgentItem: (item) => this.reactTo(item),
      retry: ({ text, attachments }) => this.composer.send({ id: crypto.randomUUID(), text, attachments }),
    });
    this.pollSessionNow = followSession(id, signal, {
      onItem: (item) => {
        transcript.addItem(item);
        if (item.type === "user") this.composer.setSession(id, { model: item.model, soul: item.soul });
        if (item.type === "done") this.mayNavigate = false;
        this.reactTo(item);
      },
      showError: (error) => {
        if (hasStatus(error, NOT_FOUND)) this.openSession(null);
        else this.sessionError.show(error);
      },
      isWatched: () => this.isWatched,
      mayStream: true,
    });
    setChildren(this.content, transcript.element);
  }

  /**
   * Applies an item's effects outside the transcript. The item is from the open chat or from one of
   * its sub-agents.
   * @param {ChatItem} item
   */
  reactTo(item) {
    if (item.type === "delta" || item.type === "draft") return;
    if (item.type === "status") this.setStatus(item);
    if (!this.isLoaded) return;
    if (item.type === "navigate" && this.mayNavigate) this.host.navigateTo(item.path);
    this.draw();
  }

  /** @param {ChatSummary} summary The first one follows the chat's history. */
  setStatus(summary) {
    if (!this.isLoaded && summary.working) this.mayNavigate = true;
    this.summary = summary;
    this.isLoaded = true;
    this.content.ariaLive = "polite";
    this.composer.setBusy(summary.working, summary.skips_approval);
  }

  /**
   * Sends a message, and returns whether the server accepted it. A new chat is first created.
   * @param {object} message
   */
  async send(message) {
    this.isStopRequested = false;
    try {
      if (!this.sessionId) {
        const id = crypto.randomUUID();
        await postJson(SESSIONS_ROUTE, { id });
        const { choices } = this.composer;
        this.openSession(id);
        this.composer.setSession(id, choices);
        this.isLoaded = true;
      }
      if (this.isStopRequested) return false;
      this.mayNavigate = true;
      this.sticksToEnd = true;
      await postJson(`${SESSIONS_ROUTE}/${this.sessionId}/messages`, message);
      this.requestError.show(null);
      this.pollSessionNow();
      return true;
    } catch (error) {
      this.requestError.show(error);
      return false;
    }
  }

  /** @param {"cancel" | "safe-mode"} route What to do to the work that is under way. */
  async control(route) {
    this.isStopRequested ||= route === "cancel";
    await this.sending;
    if (this.sessionId) await postJson(`${SESSIONS_ROUTE}/${this.sessionId}/${route}`).then(this.pollSessionNow, this.requestError.show);
  }

  /** @param {ChatSummary} session */
  async deleteSession({ id, title }) {
    if (!confirm(`Delete the chat “${title}”?`)) return;
    try {
      await postJson(`${SESSIONS_ROUTE}/${id}/delete`);
    } catch (error) {
      this.requestError.show(error);
      return;
    }
    this.sessions = this.sessions.filter((session) => session.id !== id);
    if (id === this.sessionId) this.switchTo(null);
    this.draw();
  }

  /** Says what must be set up before the user can chat, if anything. */
  setupNotice() {
    if (!this.options || this.isReady) return null;
    const { enabled, models } = this.options;
    const title = enabled ? "The assistant has no model" : "The assistant is off";
    const steps = [!enabled && "turn it on", models.length === 0 && "add a model"].filter(Boolean).join(" and ");
    if (!this.host.isAdmin) return placeholder(title, `Ask an admin to ${steps} in the settings.`);
    const onclick = () => {
      // On a narrow screen, the panel would cover the settings.
      if (NARROW_SCREEN.matches) this.setOpen(false);
    };
    return placeholder(title, [h("a", { href: "#/agent-settings", onclick }, "Open the settings"), ` to ${steps}.`]);
  }

  /**
   * Puts the open chat's own status in the list, which is polled less often.
   * @param {ChatSummary} summary
   */
  mergeIntoList(summary) {
    const index = this.sessions.findIndex((session) => session.id === summary.id);
    if (index < 0) this.sessions.unshift(summary);
    else if (summary.updated_at >= this.sessions[index].updated_at) this.sessions[index] = summary;
  }

  draw() {
    const { summary, isReady } = this;
    redrawIfChanged(this.setup, this.options, () => this.setupNotice());
    this.setup.hidden = isReady;
    this.log.hidden = !isReady;
    this.composer.element.hidden = !isReady;
    this.list.element.hidden = !isReady || !this.isOpen;

    if (summary) this.mergeIntoList(summary);
    this.list.draw(this.sessions, this.sessionId);
    const title = summary?.title || "Assistant";
    this.heading.textContent = title;
    this.heading.title = title;
    this.cost.textContent = summary ? formatSessionCost(summary) : "";
    this.cost.title = summary ? formatSessionTokens(summary) : "";

    const modelNames = new Map(this.options?.models);
    for (const label of this.content.querySelectorAll("small[data-model]")) {
      const id = label.getAttribute("data-model") ?? "";
      redrawIfChanged(label, modelNames.get(id), () => modelNames.get(id) ?? id);
    }

    let activity = "";
    if (summary?.awaits_user) activity = "Waiting for you";
    else if (summary?.working) activity = summary.stall ?? "Working…";
    redrawIfChanged(this.activity, activity, () => activity);
    this.activity.className = summary?.stall ? "activity notice warn" : "activity";
    const needsAnswer = this.sessions.some((session) => session.awaits_user);
    this.launcher.ariaExpanded = String(this.isOpen);
    this.launcher.classList.toggle("working", this.isAnySessionWorking);
    redrawIfChanged(this.launcher, needsAnswer, () => [icon("chat"), h("span", {}, needsAnswer ? "Assistant needs you" : "Assistant")]);
  }
}
