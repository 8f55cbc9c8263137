// The Review view, in which a person approves or rejects the records that wait at a review action,
// by mouse or by keyboard. Each decision is stored before the next record is shown.

import { getJson, poll, postJson } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { formatCount, formatNumber, formatValue } from "../format.js";
import { badge, button, card, emptyState, errorNotice, fieldList, pager, progressBar, select } from "../widgets.js";

/** @typedef {"approved" | "rejected" | "undecided"} DecisionStatus */

const SHORTCUT_HELP = [["A", "approve"], ["R", "reject"], ["U", "undo"], ["X", "tick"], ["J K", "move"], ["C", "comment"]];
/** The first reasons for a rejection can be chosen with the keys 1 to 9. */
const NUMBERED_REASONS = 9;
const MAX_PREVIEW_LENGTH = 200;
const POLL_MS = 1500;

/** @param {ReviewPage} page */
function countUndecided({ total, approved, rejected }) {
  return total - approved - rejected;
}

/** Shows one review: its progress, the current record, and one page of the list of its records. */
class ReviewPanel {
  /** @type {ReviewPage | undefined} */
  page;
  /** The position of the page's first record among all records. */
  offset = 0;
  /** The position of the current record within the page. */
  cursor = 0;
  /** @type {Set<string>} The keys of the records that are ticked. */
  ticked = new Set();
  /** The end of the queue of operations. They run in turn, so that fast typing loses none. */
  lastOperation = Promise.resolve();

  error = errorNotice();
  comment = h("textarea", { "aria-label": "Comment", rows: 2, placeholder: "Comment" });
  reason = h("select", { "aria-label": "Reason" });
  header = h("div");
  list = h("div", { class: "card queue" });
  record = h("div");
  buttons = h("div", { class: "row" });

  /**
   * @param {ReviewContext} context
   * @param {string} action
   */
  constructor(context, action) {
    this.context = context;
    this.action = action;
    const help = h("small", { class: "keys" }, SHORTCUT_HELP.map(([key, effect]) => h("span", {}, h("kbd", {}, key), effect)));
    const form = context.mayOperate && h("div", { class: "card" }, this.comment, this.buttons, help);
    const body = h("div", { class: "desk" }, h("div", { class: "stack" }, this.record, this.error.element, form), this.list);
    this.element = h("div", { class: "stack" }, this.header, body);
    addEventListener("keydown", (event) => this.onKeyDown(event), { signal: context.signal });
  }

  /** The query that names this review in the server's routes. */
  get query() {
    return { run: this.context.run, action: this.action };
  }

  get currentItem() {
    return this.page?.items[this.cursor];
  }

  /**
   * Runs `operation` after those before it, and shows its error if it fails.
   * @param {() => unknown} operation
   */
  enqueue(operation) {
    this.lastOperation = this.lastOperation.then(operation).then(() => this.error.show(null), this.error.show);
    return this.lastOperation;
  }

  async load() {
    /** @type {ReviewPage} */
    const page = await getJson("api/run/review", { ...this.query, offset: this.offset });
    const isFirstLoad = !this.page;
    if (isFirstLoad) {
      const options = page.review.rejection_reasons.map((reason, index) =>
        h("option", { value: reason }, index < NUMBERED_REASONS ? `${index + 1}  ${reason}` : reason),
      );
      setChildren(this.reason, h("option", { value: "" }, "No reason"), options);
      this.cursor = Math.max(0, page.items.findIndex((item) => !item.decision));
    }
    this.page = page;
    this.draw();
  }

  /** @param {number} position The position among all records. */
  async moveTo(position) {
    if (!this.page || position < 0 || position >= this.page.total) return;
    this.cursor = position % this.page.size;
    const offset = position - this.cursor;
    if (offset !== this.offset) {
      this.offset = offset;
      await this.load();
    }
    this.draw();
    this.list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {number} distance */
  moveBy(distance) {
    return this.moveTo(this.offset + this.cursor + distance);
  }

  /**
   * Stores a decision, and moves on to the next undecided record.
   * @param {DecisionStatus} status
   * @param {"selected" | "rest"} scope Either the ticked records (else the current one), or all undecided ones.
   */
  async decide(status, scope = "selected") {
    const { page, currentItem, comment, reason, ticked } = this;
    if (!page || !currentItem) return;
    if (status === "rejected" && page.review.require_comment_on_reject && !comment.value.trim() && !reason.value) {
      comment.focus();
      throw new Error("Say why it is rejected, then press Enter.");
    }
    if (scope === "rest" && !confirm(`Mark ${formatCount(countUndecided(page), "undecided record")} as ${status}?`)) return;
    const keys = ticked.size > 0 ? [...ticked] : [currentItem.key];
    const records = scope === "rest" ? { rest_of: page.edition } : { keys };
    await postJson("api/run/review/decide", { ...records, status, comment: comment.value, reason: reason.value }, this.query);

    comment.value = "";
    reason.value = "";
    comment.blur();
    ticked.clear();
    await this.load();
    if (status === "undecided") return;
    const next = this.page?.items.findIndex((item, index) => index >= this.cursor && !item.decision) ?? -1;
    await this.moveTo(this.offset + (next < 0 ? page.size : next));
  }

  async finish() {
    await postJson("api/run/review/finish", {}, this.query);
    const { link } = this.context;
    const otherwise = link && [" Otherwise, ", h("a", { href: link("run") }, "run the workflow"), " to go on."];
    setChildren(this.element, emptyState("The review is finished", "A run that was waiting goes on now.", otherwise));
  }

  /** @param {ReviewItem | undefined} item */
  toggleTick(item) {
    if (!item) return;
    if (this.ticked.has(item.key)) this.ticked.delete(item.key);
    else this.ticked.add(item.key);
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  onKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target instanceof HTMLSelectElement) return;
    const operation = this.shortcuts(event)[event.key.toLowerCase()];
    if (!operation) return;
    event.preventDefault();
    this.enqueue(operation);
  }

  /**
   * Returns the keyboard shortcuts that apply to this event, by the key's name in lower case.
   * @param {KeyboardEvent} event
   * @returns {Record<string, (() => unknown) | undefined>}
   */
  shortcuts(event) {
    if (event.target === this.comment) {
      // Enter rejects only after a rejection has asked for a comment.
      const isRejecting = this.error.element.textContent !== "" && !event.shiftKey;
      return { escape: () => this.comment.blur(), enter: isRejecting ? () => this.decide("rejected") : undefined };
    }
    const movement = { j: () => this.moveBy(1), k: () => this.moveBy(-1) };
    if (!this.context.mayOperate || event.repeat) return movement;
    /** @type {Record<string, () => unknown>} */
    const shortcuts = {
      ...movement,
      a: () => this.decide("approved"),
      r: () => this.decide("rejected"),
      u: () => this.decide("undecided"),
      x: () => this.toggleTick(this.currentItem),
      c: () => this.comment.focus(),
    };
    const reasons = this.page?.review.rejection_reasons ?? [];
    for (const [index, reason] of reasons.entries()) {
      shortcuts[index + 1] = () => {
        this.reason.value = reason;
      };
    }
    return shortcuts;
  }

  draw() {
    const { page, currentItem, ticked } = this;
    if (!page || !currentItem) return;
    redrawIfChanged(this.header, { ...page, items: null }, () => this.progressCard(page));
    redrawIfChanged(this.list, [page.items, this.cursor, [...ticked]], () => [
      h("ul", {}, page.items.map((item, index) => this.listItem(item, index))),
      pager(page, this.offset, (offset) => this.enqueue(() => this.moveTo(offset))),
    ]);
    redrawIfChanged(this.record, currentItem, () => this.recordCard(page, currentItem));
    redrawIfChanged(this.buttons, [ticked.size, currentItem.decision], () => this.decisionButtons(page, currentItem));
  }

  /** @param {ReviewPage} page */
  progressCard(page) {
    const { approved, rejected } = page;
    const undecided = countUndecided(page);
    const counts = `${formatNumber(approved)} approved, ${formatNumber(rejected)} rejected, ${formatNumber(undecided)} to go`;
    const restButtons = this.context.mayOperate && undecided > 0 && [
      button("check", "Approve the rest", () => this.enqueue(() => this.decide("approved", "rest"))),
      button("cross", "Reject the rest", () => this.enqueue(() => this.decide("rejected", "rest"))),
    ];
    return card(
      this.action,
      h("p", {}, page.review.instructions),
      progressBar({ good: approved, bad: rejected, none: undecided }),
      h("div", { class: "row" }, h("span", { class: "muted grow", role: "status" }, counts), restButtons, this.finishControl(page)),
    );
  }

  /** @param {ReviewPage} page */
  finishControl(page) {
    const { link, mayOperate } = this.context;
    const hasUndecided = countUndecided(page) > 0;
    if (page.finished && !hasUndecided) {
      return link ? h("a", { href: link("run") }, "Finished. Run the workflow to go on.") : "Finished.";
    }
    const finish = () => this.enqueue(() => this.finish());
    return mayOperate && button("play", "Finish review", finish, { class: "primary", disabled: hasUndecided });
  }

  /**
   * @param {ReviewItem} item
   * @param {number} index The item's position within the page.
   */
  listItem(item, index) {
    const position = this.offset + index;
    const preview = Object.values(item.fields).map(formatValue).join(" · ").slice(0, MAX_PREVIEW_LENGTH);
    const checkbox = this.context.mayOperate && h("input", {
      type: "checkbox",
      "aria-label": `Tick record ${position + 1}`,
      checked: this.ticked.has(item.key),
      onchange: () => this.toggleTick(item),
    });
    return h(
      "li",
      { "aria-current": index === this.cursor && "true" },
      checkbox,
      h("button", { class: "link", onclick: () => this.enqueue(() => this.moveTo(position)) }, preview || item.id),
      item.decision && badge(item.decision.status),
    );
  }

  /**
   * @param {ReviewPage} page
   * @param {ReviewItem} item
   */
  recordCard(page, { decision, fields, row, path }) {
    const { link } = this.context;
    const title = [
      `Record ${formatNumber(this.offset + this.cursor + 1)} of ${formatNumber(page.total)}`,
      decision && badge(decision.status),
      link && h("a", { href: link("lineage", { row, path }) }, h("small", {}, "Lineage")),
    ];
    if (!decision) return card(title, fieldList(fields));
    // A comment that was left empty is a copy of the reason, and is shown once.
    const explanations = [...new Set([decision.reason, decision.comment])].filter(Boolean);
    return card(title, fieldList(fields), h("p", { class: "muted" }, [`By ${decision.by}`, ...explanations].join(" · ")));
  }

  /**
   * @param {ReviewPage} page
   * @param {ReviewItem} item
   */
  decisionButtons(page, { decision }) {
    const suffix = this.ticked.size > 0 ? ` ${this.ticked.size} ticked` : "";
    const disabled = decision?.locked;
    const decide = (/** @type {DecisionStatus} */ status) => this.enqueue(() => this.decide(status));
    return [
      button("check", `Approve${suffix}`, () => decide("approved"), { class: "good", disabled }),
      button("cross", `Reject${suffix}`, () => decide("rejected"), { class: "bad", disabled }),
      page.review.rejection_reasons.length > 0 && this.reason,
      decision && button("undo", "Undo", () => decide("undecided"), { disabled }),
    ];
  }
}

/**
 * Shows one review to someone who signed in through its link, and so may use no other route.
 * @param {HTMLElement} root
 * @param {ReviewGrant} grant
 * @param {AbortSignal} signal
 */
export async function showGrantedReview(root, { run, action }, signal) {
  const panel = new ReviewPanel({ run, signal, mayOperate: true }, action);
  setChildren(root, panel.element);
  await panel.enqueue(() => panel.load());
  if (panel.page?.total === 0) {
    setChildren(root, emptyState("Nothing waits for this review", "Its records have been handed to the run."));
  }
}

/**
 * Waits until some action of the run awaits a review, and then shows that review.
 * @param {ViewContext} context
 */
export function showReview(context) {
  const { root, run, params, signal, link } = context;
  const polling = new AbortController();

  /** @param {string} action */
  function openReview(action) {
    location.hash = link("review", { action });
  }

  async function findReview() {
    /** @type {RunOverview} */
    const overview = await getJson("api/run", { run });
    const waiting = overview.actions.filter(({ status }) => status === "awaiting_review").map(({ name }) => name);
    const action = waiting.find((name) => name === params.get("action")) ?? waiting[0];
    if (!action) {
      redrawIfChanged(root, null, () => emptyState("Nothing waits for a review", "Records appear here when a run brings them to a review."));
      return POLL_MS;
    }
    polling.abort();
    const panel = new ReviewPanel(context, action);
    const menu = waiting.length > 1 && select("Review", waiting.map((name) => [name, name]), action, openReview);
    setChildren(root, menu, panel.element);
    await panel.enqueue(() => panel.load());
    return 0;
  }

  poll(AbortSignal.any([signal, polling.signal]), findReview, () => {});
}
