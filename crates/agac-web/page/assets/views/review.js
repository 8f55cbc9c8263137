// The Review view, which shows whichever review of a run has records waiting. The review itself is
// in `review/`.

import { getJson, pollSparingly } from "../api.js";
import { h, redrawIfChanged, setChildren } from "../dom.js";
import { ReviewPanel } from "../review/panel.js";
import { emptyState, errorNotice, select } from "../widgets.js";

/**
 * Gives the view the focus, which its keys need, unless the user is writing somewhere else.
 * @param {HTMLElement} root
 */
function takeFocus(root) {
  root.classList.add("review");
  root.tabIndex = -1;
  if (!document.activeElement?.closest(".chat")) root.focus({ preventScroll: true });
}

/**
 * Shows one review to someone who signed in through its link, and so may use no other route.
 * @param {ReviewContext} context
 * @param {string} action
 */
export function showGrantedReview(context, action) {
  takeFocus(context.root);
  setChildren(context.root, new ReviewPanel(context, action).element);
}

/** @param {ViewContext} context */
export function showReview(context) {
  const { root, run, params, signal, link } = context;
  const loadError = errorNotice();
  const menu = h("div");
  const content = h("div");
  setChildren(root, loadError.element, menu, content);
  takeFocus(root);
  /** @type {{action: string, lifetime: AbortController} | null} */
  let shown = null;

  /** @param {string} action */
  function openPanel(action) {
    shown?.lifetime.abort();
    shown = { action, lifetime: new AbortController() };
    context.updateParams({ action });
    const panel = new ReviewPanel({ ...context, signal: AbortSignal.any([signal, shown.lifetime.signal]) }, action);
    setChildren(content, panel.element);
  }

  /** @param {string} action */
  function goToReview(action) {
    location.hash = link("review", { action });
  }

  async function followReviews() {
    /** @type {RunOverview} */
    const overview = await getJson("api/run", { run });
    const waiting = overview.actions.filter((action) => action.in_review).map(({ name }) => name);
    const action = waiting.find((name) => name === params.get("action")) ?? waiting.at(0);
    // A review whose records have all gone stays, and says so, until another has some.
    if (action && action !== shown?.action) openPanel(action);
    if (!shown) {
      redrawIfChanged(content, null, () => emptyState("Nothing waits for a review", "Records appear here when a run brings them to a review."));
    }
    redrawIfChanged(menu, [waiting, action], () => waiting.length > 1 && select("Review", waiting.map((name) => [name, name]), action ?? "", goToReview));
  }

  // An open panel reports a lost connection itself.
  pollSparingly(signal, followReviews, (error) => loadError.show(shown ? null : error));
}
