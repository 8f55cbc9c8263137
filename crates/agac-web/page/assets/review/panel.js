// One review, in which a person approves or rejects records by mouse or by keyboard. A decision
// names the record on screen and the decision that was shown with it, and is stored before the next
// record appears. The panel follows other reviewers' work as it goes.

import { CONFLICT, getJson, hasStatus, pollSparingly, postJson, UNREACHABLE } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { userText } from "../values.js";
import { button, errorNotice, linkButton, pager } from "../widgets.js";
import { countUndecided, deadlineText, finishedCard, keyHelp, progressCard, queueItem, recordCard } from "./cards.js";
import { confirmOffScreen, confirmReplacing, confirmUnstored } from "./confirmations.js";
import { DraftFields, NUMBERED_REASONS } from "./drafts.js";
import { InputGate, isCharacterOutsideField } from "./keys.js";

/** @typedef {"approved" | "rejected" | "undecided"} DecisionStatus */
/** @typedef {"selected" | "rest"} DecisionScope The ticked records or else the current one, or all undecided ones. */
/** @typedef {{at?: string | null, id?: string | undefined, after?: string, position?: number}} RecordChoice By default, the first undecided. */
/**
 * @typedef {object} LastDecision
 * @property {string} version
 * @property {string} key The record that an undo returns to.
 * @property {string} text
 * @property {{id: string, draft: import("./drafts.js").Draft} | null} single Set if it decided only the record on screen.
 */

const RUN_ENDED = "The run that served this page has ended. Every stored decision is kept. To go on, use `agac ui` or run the workflow again.";

export class ReviewPanel {
  /** @type {ReviewPage | undefined} The page that holds the current record. */
  page;
  /** Counts the choices of a record, so that the answer to an earlier request is dropped. */
  choiceCount = 0;
  /** Whether a change is being stored, or another page is being loaded. No decision is taken meanwhile. */
  isBusy = false;
  /** Whether the current record's decision has changed while it was on screen. */
  hasChangedOnScreen = false;
  /** @type {Map<string, ReviewItem>} The ticked records by key, as they were shown. */
  ticked = new Map();
  /** @type {DecisionScope | null} The rejection that waits for its comment. */
  pendingRejection = null;
  /** @type {LastDecision | null} What `undoLast` takes back. */
  lastDecision = null;
  /** @type {number | null} When the run stops waiting, in milliseconds since 1970. */
  deadline = null;
  /** Whether every record was decided when some last waited. */
  wasDecided = false;
  gate = new InputGate((isTyping) => this.help.classList.toggle("typing", isTyping));

  /** Says why the server refused what the user did. */
  actionError = errorNotice();
  loadError = errorNotice();
  runNotice = h("p", { class: "notice warn" });
  deadlineNote = h("p", { class: "muted" });
  prompt = h("p", { class: "notice warn", role: "alert" });
  header = h("div");
  record = h("div", { class: "current" });
  buttons = h("div", { class: "row" });
  undoLine = h("div", { class: "row muted" });
  help = h("div");
  list = h("ul");
  listFooter = h("div");

  /**
   * @param {ReviewContext} context Keys act while the focus is in its `root`.
   * @param {string} action
   */
  constructor(context, action) {
    this.context = context;
    this.action = action;
    this.draft = new DraftFields(`${context.run} ${action}`);
    const controls = context.mayOperate && [this.draft.comment, h("div", { class: "row" }, this.buttons, this.draft.reason), this.undoLine];
    const form = h("div", { class: "card decide" }, this.actionError.element, this.prompt, controls, this.help);
    const queue = h("div", { class: "card queue" }, this.list, this.listFooter);
    this.body = h("div", { class: "review-body", hidden: true }, h("div", { class: "stack" }, this.record, form), queue);
    this.element = h("div", { class: "stack" }, this.loadError.element, this.runNotice, this.header, this.deadlineNote, this.body);
    // The second click of a double click does nothing, but it would leave the focus on its button.
    this.element.addEventListener("dblclick", () => document.activeElement?.matches("button") && this.focusRecord());
    context.root.addEventListener("keydown", (event) => this.onKeyDown(event), { signal: context.signal });
    pollSparingly(context.signal, () => this.refresh(), (error) => this.showLoadError(error));
  }

  /** The query that names this review in the server's routes. */
  get query() {
    return { run: this.context.run, action: this.action };
  }

  get currentItem() {
    return this.page?.items.find((item) => item.key === this.page?.current);
  }

  get isOver() {
    return this.page !== undefined && (this.page.finished || this.page.total === 0);
  }

  /** @param {ReviewItem} item */
  positionOf(item) {
    return this.page ? this.page.offset + this.page.items.indexOf(item) : 0;
  }

  /**
   * A review's own link is served by the run, so its server stops answering when the run ends.
   * @param {unknown} error
   */
  meansRunEnded(error) {
    return !this.context.link && hasStatus(error, UNREACHABLE);
  }

  /** @param {unknown} error */
  showLoadError(error) {
    const hasRunEnded = this.meansRunEnded(error);
    setChildren(this.runNotice, hasRunEnded && !this.isOver && RUN_ENDED);
    this.loadError.show(hasRunEnded ? null : error);
    if (hasRunEnded) this.updateDeadline(null);
  }

  /** @param {number | null} msLeft This is null while no run waits. */
  updateDeadline(msLeft) {
    if (msLeft !== null) this.deadline = Date.now() + msLeft;
    else if (this.deadline !== null) this.deadline = Math.min(this.deadline, Date.now());
    setChildren(this.deadlineNote, this.deadline !== null && !this.isOver && deadlineText(this.deadline));
  }

  /**
   * Fetches the page with the chosen record. Returns null if another has been chosen meanwhile.
   * @param {RecordChoice} choice
   */
  async fetchPage(choice) {
    const { choiceCount } = this;
    /** @type {ReviewPage} */
    const page = await getJson("api/run/review", { ...this.query, ...choice });
    return choiceCount === this.choiceCount ? page : null;
  }

  /** Loads others' work, and stays at the current record if that still waits. */
  async refresh() {
    if (this.isBusy) return;
    const at = this.page ? this.page.current : this.context.params.get("record");
    const page = await this.fetchPage({ at, id: this.currentItem?.id });
    if (!page) return;
    const before = { key: this.page?.current, item: this.currentItem, comment: this.draft.comment.value };
    this.show(page);
    this.updateDeadline(page.ms_left);
    if (before.key && page.current && page.current !== before.key) {
      this.announceOtherRecord(before.item?.id === this.currentItem?.id ? "" : before.comment);
    } else if (before.item && this.currentItem?.decision?.version !== before.item.decision?.version) {
      this.hasChangedOnScreen = true;
    }
  }

  /**
   * Stops the typing and the keys that were meant for a record which a run has taken off the screen.
   * @param {string} unusedComment
   */
  announceOtherRecord(unusedComment) {
    this.gate.noteUnexpectedRecord();
    if (document.activeElement === this.draft.comment) this.focusRecord();
    const quoted = unusedComment !== "" && [" Your comment on it was: ", userText(unusedComment)];
    setChildren(this.prompt, "A run has changed the record that was on screen, or has removed it. Look at this one afresh.", quoted);
  }

  /** @param {RecordChoice} choice */
  async load(choice) {
    const page = await this.fetchPage(choice);
    if (!page) return;
    if (page.current !== this.page?.current) this.gate.noteLoadedRecord();
    this.show(page);
  }

  /**
   * Loads another record. What is typed meanwhile goes to that one.
   * @param {RecordChoice} choice
   */
  goTo(choice) {
    return this.exclusively(() => {
      this.draft.take();
      return this.load(choice);
    });
  }

  /**
   * Does one thing that needs the server, and shows its error if it fails.
   * @param {() => Promise<unknown>} operation
   */
  async exclusively(operation) {
    if (this.isBusy) return;
    this.choiceCount += 1;
    this.setBusy(true);
    this.actionError.show(null);
    try {
      await operation();
    } catch (error) {
      this.actionError.show(this.meansRunEnded(error) ? new Error("That did not reach the run.") : error);
      await this.load({ at: this.page?.current }).catch((loadError) => this.showLoadError(loadError));
      if (hasStatus(error, CONFLICT)) this.dropTicks(this.unlistedTicks());
      this.hasChangedOnScreen = true;
      this.gate.waitForPause();
    }
    this.setBusy(false);
    this.draw();
  }

  /** @param {boolean} isBusy */
  setBusy(isBusy) {
    this.isBusy = isBusy;
    this.body.ariaBusy = String(isBusy);
  }

  /** @param {ReviewPage} page */
  show(page) {
    const previousKey = this.page?.current;
    this.page = page;
    if (page.total > 0) this.wasDecided = countUndecided(page) === 0;
    const changed = page.items.filter(({ key, decision }) => this.ticked.has(key) && this.ticked.get(key)?.decision?.version !== decision?.version);
    this.draw();
    if (page.current !== previousKey) this.onRecordChange(previousKey !== undefined);
    this.dropTicks(changed.map(({ key }) => key));
  }

  /**
   * Unticks records that have changed, and stops what was meant for them from reaching the one on screen.
   * @param {string[]} keys
   */
  dropTicks(keys) {
    if (keys.length === 0) return;
    for (const key of keys) this.ticked.delete(key);
    this.askForComment(null);
    this.gate.noteUnexpectedRecord();
    setChildren(this.prompt, `The tick is gone from ${formatCount(keys.length, "record")} that may have changed meanwhile.`);
    this.draw();
  }

  /** Returns the keys of the ticked records that the list does not show. */
  unlistedTicks() {
    return [...this.ticked.keys()].filter((key) => !this.page?.items.some((item) => item.key === key));
  }

  /** @param {boolean} isAfterAnother */
  onRecordChange(isAfterAnother) {
    this.hasChangedOnScreen = false;
    this.askForComment(null);
    this.context.updateParams({ record: this.page?.current });
    const listed = this.list.querySelector("[aria-current]");
    if (listed instanceof HTMLElement) this.list.scrollTop = listed.offsetTop - this.list.clientHeight / 2;
    const { top } = this.record.getBoundingClientRect();
    if (isAfterAnother && (top < 0 || top > innerHeight / 2)) this.record.scrollIntoView();
  }

  /** @param {number} position The position among all records. */
  moveTo(position) {
    const { page } = this;
    if (!page || this.isBusy || position < 0 || position >= page.total) return;
    this.focusRecord();
    const item = page.items[position - page.offset];
    if (!item) return this.goTo({ position });
    this.choiceCount += 1;
    this.actionError.show(null);
    this.show({ ...page, current: item.key });
  }

  /** @param {number} distance */
  moveBy(distance) {
    return this.currentItem && this.moveTo(this.positionOf(this.currentItem) + distance);
  }

  moveToNextUndecided() {
    this.focusRecord();
    return this.goTo({ after: this.currentItem?.key });
  }

  /** Moves the focus off any button, which Space or Enter would press again. */
  focusRecord() {
    this.context.root.focus({ preventScroll: true });
  }

  /** @param {DecisionScope | null} scope Null withdraws the request. */
  askForComment(scope) {
    this.pendingRejection = scope;
    const subject = scope === "rest" ? "the rest are" : "it is";
    setChildren(this.prompt, scope && `Say why ${subject} rejected, then press Enter or the same button again.`);
    if (scope) this.draft.comment.focus();
  }

  /**
   * Returns the part of a request that names the records, or null if the user declines.
   * @param {ReviewPage} page
   * @param {ReviewItem} item
   * @param {{status: DecisionStatus, scope: DecisionScope}} decision
   */
  confirmRecords(page, item, { status, scope }) {
    const intent = { status, hasComment: status !== "undecided" && !this.draft.isEmpty };
    const otherDrafts = this.draft.stored().filter(({ id }) => id !== item.id && status !== "undecided");
    if (scope === "rest") {
      const isWanted = confirmUnstored(otherDrafts) && confirmOffScreen(countUndecided(page), "undecided record", intent);
      return isWanted ? { rest_of: page.edition } : null;
    }
    const selected = this.ticked.size > 0 ? [...this.ticked.values()] : [item];
    if (!confirmUnstored(otherDrafts.filter((draft) => selected.some(({ id }) => id === draft.id)))) return null;
    const reachesOffScreen = this.ticked.size > 0 && (!this.ticked.has(item.key) || this.unlistedTicks().length > 0);
    if (reachesOffScreen && !confirmOffScreen(this.ticked.size, "ticked record", intent)) return null;
    const decided = selected.flatMap(({ key, decision }) => (decision ? [{ key, decision }] : []));
    const notOwn = decided.filter(({ key, decision }) => decision.by !== this.context.userName || (key === item.key && this.hasChangedOnScreen));
    if (!confirmReplacing(notOwn.map(({ decision }) => decision))) return null;
    return { keys: selected.map(({ key }) => key), seen: Object.fromEntries(decided.map(({ key, decision }) => [key, decision.version])) };
  }

  /**
   * Stores a decision, and moves on to the next undecided record.
   * @param {DecisionStatus} status
   * @param {DecisionScope} scope
   */
  decide(status, scope = "selected") {
    const { page, currentItem: item } = this;
    if (!page || !item || this.isBusy) return;
    if (status === "rejected" && page.review.require_comment_on_reject && this.draft.isEmpty) return this.askForComment(scope);
    if (scope === "selected" && this.gate.isTooEarly) return;
    const records = this.confirmRecords(page, item, { status, scope });
    this.askForComment(null);
    this.focusRecord();
    if (!records) return;
    this.gate.noteDecision();
    const draft = status === "undecided" ? null : this.draft.take();
    const decidesCurrent = records.keys?.includes(item.key) ?? false;
    const position = this.positionOf(item);
    return this.exclusively(async () => {
      /** @type {{decided: number, version: string | null}} */
      const { decided, version } = await postJson("api/run/review/decide", { ...records, ...draft, status }, this.query);
      const decidedIds = [item.id, ...[...this.ticked.values()].map(({ id }) => id)];
      this.ticked.clear();
      if (version && draft) {
        const single = decided === 1 && decidesCurrent ? { id: item.id, draft } : null;
        const subject = single ? `record ${formatNumber(position + 1)}` : formatCount(decided, "record");
        this.lastDecision = { version, key: records.keys?.[0] ?? item.key, text: `You ${status} ${subject}.`, single };
        for (const id of decidedIds) this.draft.discard(id);
      }
      await this.load(version && decidesCurrent ? { after: item.key } : { at: item.key });
      this.hasChangedOnScreen = false;
    });
  }

  /** Takes back the latest decision, which restores any that it replaced, and returns to its record. */
  undoLast() {
    const { lastDecision } = this;
    if (!lastDecision) return;
    this.focusRecord();
    this.gate.noteDecision();
    return this.exclusively(async () => {
      this.draft.take();
      await postJson("api/run/review/undo", { version: lastDecision.version }, this.query);
      if (lastDecision.single) this.draft.restore(lastDecision.single.id, lastDecision.single.draft);
      this.lastDecision = null;
      await this.load({ at: lastDecision.key });
    });
  }

  /** Withdraws the decisions on the selected records, or takes back the latest if that is what is meant. */
  undoSelected() {
    const decision = this.currentItem?.decision;
    const showsLast = this.lastDecision?.single && decision?.version === this.lastDecision.version;
    return this.ticked.size === 0 && (!decision || showsLast) ? this.undoLast() : this.decide("undecided");
  }

  finish() {
    const drafts = this.draft.stored();
    if (!confirmUnstored(drafts)) return;
    return this.exclusively(async () => {
      await postJson("api/run/review/finish", {}, this.query);
      for (const { id } of drafts) this.draft.discard(id);
      if (this.page) this.show({ ...this.page, finished: true });
    });
  }

  /** @param {ReviewItem | undefined} item */
  toggleTick(item) {
    if (!item) return;
    if (!this.ticked.delete(item.key)) this.ticked.set(item.key, item);
    this.draw();
  }

  clearTicks() {
    this.ticked.clear();
    this.focusRecord();
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  onKeyDown(event) {
    if (event.target === this.draft.comment) return this.onCommentKeyDown(event);
    if (!isCharacterOutsideField(event) || this.isOver) return;
    const key = event.key.toLowerCase();
    const shortcut = this.shortcuts().get(key);
    const mayOpenComment = this.page?.review.require_comment_on_reject ?? false;
    const effect = this.gate.interpret(key, { isShortcut: shortcut !== undefined, isBusy: this.isBusy, mayOpenComment });
    if (effect === "nothing") return;
    event.preventDefault();
    if (effect === "comment") this.draft.comment.focus();
    else if (!event.repeat || key === "j" || key === "k") shortcut?.();
  }

  /** @param {KeyboardEvent} event */
  onCommentKeyDown(event) {
    if (event.isComposing) return;
    if (event.key === "Escape") {
      this.askForComment(null);
      this.focusRecord();
    } else if (event.key === "Enter" && !event.shiftKey && this.pendingRejection) {
      event.preventDefault();
      this.decide("rejected", this.pendingRejection);
    }
  }

  /** Returns what each key does, by its character in lower case. */
  shortcuts() {
    /** @type {Map<string, () => unknown>} */
    const shortcuts = new Map();
    shortcuts.set("j", () => this.moveBy(1));
    shortcuts.set("k", () => this.moveBy(-1));
    shortcuts.set("n", () => this.moveToNextUndecided());
    if (!this.context.mayOperate) return shortcuts;
    shortcuts.set("a", () => this.decide("approved"));
    shortcuts.set("r", () => this.decide("rejected"));
    shortcuts.set("u", () => this.undoSelected());
    shortcuts.set("x", () => this.toggleTick(this.currentItem));
    shortcuts.set("c", () => this.draft.comment.focus());
    for (const [index, reason] of this.draft.reasons.slice(0, NUMBERED_REASONS).entries()) {
      shortcuts.set(String(index + 1), () => this.draft.chooseReason(reason));
    }
    return shortcuts;
  }

  draw() {
    const { page, currentItem: item, context } = this;
    if (!page) return;
    this.body.hidden = this.isOver;
    if (this.isOver) {
      const state = { wasDecided: this.wasDecided, isEmpty: page.total === 0 };
      setChildren(this.deadlineNote);
      return redrawIfChanged(this.header, state, () => finishedCard(context.link, state));
    }
    const summary = [page.review, page.total, page.approved, page.rejected];
    redrawIfChanged(this.header, summary, () => progressCard(this.action, page, this.reviewButtons(page)));
    redrawIfChanged(this.list, [page.items, page.offset, page.current, [...this.ticked.keys()]], () => page.items.map((listed) => this.tickableItem(listed)));
    redrawIfChanged(this.listFooter, [page.total, page.offset], () => pager(page, (offset) => this.moveTo(offset)));
    const title = item && `Record ${formatNumber(this.positionOf(item) + 1)} of ${formatNumber(page.total)}`;
    redrawIfChanged(this.record, [item, title], () => (item && title ? recordCard(item, title, context.link) : "A run is changing this record."));
    redrawIfChanged(this.buttons, [this.ticked.size, item?.decision, Boolean(item)], () => item && this.decisionButtons(item));
    redrawIfChanged(this.undoLine, this.lastDecision, () => this.lastDecision && [this.lastDecision.text, linkButton("Take it back", () => this.undoLast())]);
    redrawIfChanged(this.help, page.review, () => keyHelp(context.mayOperate, page.review.rejection_reasons.length));
    this.draft.offerReasons(page.review.rejection_reasons);
    if (item && !this.isBusy) this.draft.showFor(item.id);
  }

  /** @param {ReviewPage} page */
  reviewButtons(page) {
    const { mayOperate } = this.context;
    if (countUndecided(page) === 0) return mayOperate && button("play", "Finish review", () => this.finish(), { class: "primary" });
    const next = button("right", "Next undecided", () => this.moveToNextUndecided());
    if (!mayOperate) return next;
    return [
      next,
      button("check", "Approve the rest", () => this.decide("approved", "rest")),
      button("cross", "Reject the rest", () => this.decide("rejected", "rest")),
      button("play", "Finish review", () => {}, { class: "primary", disabled: true, title: "First decide every record" }),
    ];
  }

  /** @param {ReviewItem} item */
  tickableItem(item) {
    const position = this.positionOf(item);
    const checkbox = this.context.mayOperate && h("input", {
      type: "checkbox",
      "aria-label": `Tick record ${position + 1}`,
      checked: this.ticked.has(item.key),
      onchange: () => this.toggleTick(item),
    });
    return queueItem(item, { isCurrent: item === this.currentItem, checkbox, open: () => this.moveTo(position) });
  }

  /** @param {ReviewItem} item */
  decisionButtons({ decision }) {
    const suffix = this.ticked.size > 0 ? ` ${this.ticked.size} ticked` : "";
    return [
      button("check", `Approve${suffix}`, () => this.decide("approved"), { class: "good" }),
      button("cross", `Reject${suffix}`, () => this.decide("rejected"), { class: "bad" }),
      (decision || suffix) && button("undo", `Undo${suffix}`, () => this.undoSelected()),
      suffix && button("minus", "Clear the ticks", () => this.clearTicks()),
    ];
  }
}
