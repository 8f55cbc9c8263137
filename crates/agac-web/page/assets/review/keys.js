// Tells a review's keyboard shortcuts from text that is being typed. A key that cannot act is taken
// for the start of some text, and so is each key that follows it closely.

/** After a decision, a key is too quick to be meant for the next record for this long. */
const AFTER_DECISION_MS = 250;
/** Typing has ended once no key has come for this long. */
const TYPING_PAUSE_MS = 700;

export class ShortcutGate {
  /** No key acts until this time. */
  closedUntil = 0;

  get isOpen() {
    return performance.now() >= this.closedUntil;
  }

  noteDecision() {
    this.closeFor(AFTER_DECISION_MS);
  }

  /** Keeps keys from acting until the user has paused, and so has seen what is on screen. */
  waitForPause() {
    this.closeFor(TYPING_PAUSE_MS);
  }

  /** @param {number} ms */
  closeFor(ms) {
    this.closedUntil = Math.max(this.closedUntil, performance.now() + ms);
  }
}

/**
 * Whether a key would type a character, if the focus were in a text field and is not.
 * @param {KeyboardEvent} event
 */
export function isCharacterOutsideField(event) {
  const { target } = event;
  const isInField = target instanceof Element && target.matches("textarea, select, input:not([type=checkbox])");
  return event.key.length === 1 && !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing || isInField);
}
