// A person approves or rejects records. Each decision is stored before the next is shown.

import { ask, poll } from "../api.js";
import { fill, h, refresh } from "../dom.js";
import { count, number, text } from "../format.js";
import { alarm, badge, bar, button, card, empty, fields, pager, select } from "../widgets.js";

class Desk {
  /** @type {ReviewPage | undefined} */
  page;
  offset = 0;
  cursor = 0;
  /** @type {Set<string>} The keys of the records that are ticked. */
  ticked = new Set();
  /** Keys pressed in a hurry are acted on in turn. */
  queue = Promise.resolve();
  trouble = alarm();
  comment = h("textarea", { "aria-label": "Comment", rows: 2, placeholder: "Comment" });
  reason = h("select", { "aria-label": "Reason" });
  parts = { head: h("div"), list: h("div", { class: "card queue" }), record: h("div"), buttons: h("div", { class: "row" }) };

  /**
   * @param {ReviewScene} scene
   * @param {string} action
   */
  constructor(scene, action) {
    this.scene = scene;
    this.action = action;
    const { head, list, record, buttons } = this.parts;
    const keys = [["A", "approve"], ["R", "reject"], ["U", "undo"], ["X", "tick"], ["J K", "move"], ["C", "comment"]];
    const help = h("small", { class: "keys" }, keys.map(([key, what]) => h("span", {}, h("kbd", {}, key), what)));
    const form = scene.mayOperate && h("div", { class: "card" }, this.comment, buttons, help);
    const desk = h("div", { class: "desk" }, h("div", { class: "stack" }, record, this.trouble.element, form), list);
    this.element = h("div", { class: "stack" }, head, desk);
    addEventListener("keydown", (event) => this.press(event), { signal: scene.signal });
  }

  /** @param {() => unknown} work */
  later(work) {
    const settle = this.trouble.show;
    return (this.queue = this.queue.then(work).then(() => settle(null), settle));
  }

  async load() {
    const { scene, action, offset } = this;
    /** @type {ReviewPage} */
    const page = await ask("api/run/review", { run: scene.run, action, offset });
    if (!this.page) {
      const options = page.review.rejection_reasons.map((it, at) => h("option", { value: it }, at < 9 ? `${at + 1}  ${it}` : it));
      fill(this.reason, h("option", { value: "" }, "No reason"), options);
      this.cursor = Math.max(0, page.items.findIndex((it) => !it.decision));
    }
    this.page = page;
    this.draw();
  }

  /** @param {number} to The place among all the records. */
  async move(to) {
    if (!this.page || to < 0 || to >= this.page.total) return;
    const offset = to - (to % this.page.size);
    this.cursor = to - offset;
    if (offset !== this.offset) {
      this.offset = offset;
      await this.load();
    }
    this.draw();
    this.parts.list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {string} status
   * @param {boolean} isRest For all that are undecided, in place of the current or ticked ones.
   */
  async decide(status, isRest = false) {
    const { page, scene, action, comment, reason, ticked } = this;
    const current = page?.items[this.cursor];
    if (!page || !current) return;
    if (status === "rejected" && page.review.require_comment_on_reject && !comment.value.trim() && !reason.value) {
      comment.focus();
      throw new Error("Say why it is rejected, then press Enter.");
    }
    const open = page.total - page.approved - page.rejected;
    if (isRest && !confirm(`Mark ${count(open, "undecided record")} as ${status}?`)) return;
    const which = isRest ? { rest_of: page.edition } : { keys: ticked.size ? [...ticked] : [current.key] };
    await ask("api/run/review/decide", { run: scene.run, action }, { ...which, status, comment: comment.value, reason: reason.value });
    comment.value = reason.value = "";
    comment.blur();
    ticked.clear();
    await this.load();
    if (status === "undecided") return;
    const next = this.page?.items.findIndex((it, at) => at >= this.cursor && !it.decision) ?? -1;
    await this.move(this.offset + (next < 0 ? page.size : next));
  }

  /** @param {ReviewItem | undefined} item */
  tick(item) {
    if (item && !this.ticked.delete(item.key)) this.ticked.add(item.key);
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target instanceof HTMLSelectElement) return;
    const step = (/** @type {number} */ by) => () => this.move(this.offset + this.cursor + by);
    /** @type {Record<string, (() => unknown) | undefined>} */
    let keys = { j: step(1), k: step(-1) };
    if (event.target === this.comment) {
      const isRejecting = this.trouble.element.textContent !== "" && !event.shiftKey;
      keys = { escape: () => this.comment.blur(), enter: isRejecting ? () => this.decide("rejected") : undefined };
    } else if (this.scene.mayOperate && !event.repeat) {
      Object.assign(keys, {
        a: () => this.decide("approved"),
        r: () => this.decide("rejected"),
        u: () => this.decide("undecided"),
        x: () => this.tick(this.page?.items[this.cursor]),
        c: () => this.comment.focus(),
      });
      this.page?.review.rejection_reasons.forEach((it, at) => (keys[at + 1] = () => (this.reason.value = it)));
    }
    const work = keys[event.key.toLowerCase()];
    if (!work) return;
    event.preventDefault();
    this.later(work);
  }

  /** @param {ReviewPage} page */
  head({ total, approved, rejected, review, finished }) {
    const { scene, action } = this;
    const open = total - approved - rejected;
    const finish = async () => {
      await ask("api/run/review/finish", { run: scene.run, action }, {});
      const otherwise = scene.link && [" Otherwise, ", h("a", { href: scene.link("run") }, "run the workflow"), " to go on."];
      fill(this.element, empty("The review is finished", "A run that was waiting goes on now.", otherwise));
    };
    const later = (/** @type {() => unknown} */ work) => () => this.later(work);
    const rest = [
      button("check", "Approve the rest", later(() => this.decide("approved", true))),
      button("cross", "Reject the rest", later(() => this.decide("rejected", true))),
    ];
    return card(
      action,
      h("p", {}, review.instructions),
      bar([[approved, "good"], [rejected, "bad"], [open, "none"]]),
      h("div", { class: "row" },
        h("span", { class: "muted grow", role: "status" }, `${number(approved)} approved, ${number(rejected)} rejected, ${number(open)} to go`),
        scene.mayOperate && open > 0 && rest,
        finished && open === 0
          ? (scene.link ? h("a", { href: scene.link("run") }, "Finished. Run the workflow to go on.") : "Finished.")
          : scene.mayOperate && button("play", "Finish review", later(finish), { class: "primary", disabled: open > 0 })),
    );
  }

  draw() {
    const { page, parts, ticked, cursor, offset, scene } = this;
    const current = page?.items[cursor];
    if (!page || !current) return;
    const go = (/** @type {number} */ to) => this.later(() => this.move(to));
    refresh(parts.head, { ...page, items: null }, () => this.head(page));
    refresh(parts.list, [page.items, cursor, [...ticked]], () => [
      h("ul", {}, page.items.map((it, at) =>
        h("li", { "aria-current": at === cursor && "true" },
          scene.mayOperate && h("input", { type: "checkbox", "aria-label": `Tick record ${offset + at + 1}`, checked: ticked.has(it.key), onchange: () => this.tick(it) }),
          h("button", { class: "link", onclick: () => go(offset + at) }, Object.values(it.fields).map(text).join(" · ").slice(0, 200) || it.id),
          it.decision && badge(it.decision.status)))),
      pager(page, offset, go),
    ]);
    const { decision, row, path } = current;
    refresh(parts.record, current, () =>
      card(
        [`Record ${number(offset + cursor + 1)} of ${number(page.total)}`, decision && badge(decision.status), scene.link && h("a", { href: scene.link("lineage", { row, path }) }, h("small", {}, "Lineage"))],
        fields(current.fields),
        decision && h("p", { class: "muted" }, [`By ${decision.by}`, ...new Set([decision.reason, decision.comment])].filter(Boolean).join(" · ")),
      ),
    );
    const [many, disabled] = [ticked.size ? ` ${ticked.size} ticked` : "", decision?.locked];
    const decide = (/** @type {string} */ status) => () => this.later(() => this.decide(status));
    refresh(parts.buttons, [many, decision], () => [
      button("check", `Approve${many}`, decide("approved"), { class: "good", disabled }),
      button("cross", `Reject${many}`, decide("rejected"), { class: "bad", disabled }),
      page.review.rejection_reasons.length > 0 && this.reason,
      decision && button("undo", "Undo", decide("undecided"), { disabled }),
    ]);
  }
}

/**
 * Draws one review for the user of its link, who may ask for nothing else.
 * @param {HTMLElement} root
 * @param {ReviewRight} right
 * @param {AbortSignal} signal
 */
export async function invitedReview(root, { run, action }, signal) {
  const desk = new Desk({ run, signal, mayOperate: true }, action);
  fill(root, desk.element);
  await desk.later(() => desk.load());
  if (desk.page?.total === 0) fill(root, empty("Nothing waits for this review", "Its records have been handed to the run."));
}

/** @param {Scene} scene */
export function review(scene) {
  const { root, run, params, signal, link } = scene;
  const look = async () => {
    /** @type {Overview} */
    const now = await ask("api/run", { run });
    const waiting = now.actions.filter((it) => it.status === "awaiting_review").map((it) => it.name);
    const action = waiting.find((it) => it === params.get("action")) ?? waiting[0];
    if (!action) {
      refresh(root, null, () => empty("Nothing waits for a review", "Records appear here when a run brings them to a review."));
      return 1500;
    }
    found.abort();
    const desk = new Desk(scene, action);
    const choose = (/** @type {string} */ action) => (location.hash = link("review", { action }));
    fill(root, waiting.length > 1 && select("Review", waiting.map((it) => [it, it]), action, choose), desk.element);
    await desk.later(() => desk.load());
    return 0;
  };
  const found = new AbortController();
  poll(AbortSignal.any([signal, found.signal]), look, () => {});
}
