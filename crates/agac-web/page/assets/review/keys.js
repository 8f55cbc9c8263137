// Tells a review's keyboard shortcuts from text that is being typed, and from keys and clicks that
// were meant for the record before. A key that cannot act is taken for the start of some text, and
// so is each key that follows it closely.

/** Nobody has read a record that has been on screen for less than this. */
const READING_MS = 200;
/** It takes longer to notice a record that the reviewer did not ask for. */
const NOTICING_MS = 1000;
/** A key or a click is a repeat if it follows a decision within this time. */
const REPEAT_MS = 250;
/** Typing has ended once no key has come for this long. */
const TYPING_PAUSE_MS = 700;

export class InputGate {
  /** No record can be decided until this time. */
  tooEarlyUntil = 0;
  /** Whether keys are taken for text, until the user pauses. */
  isTyping = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  pauseTimer;

  /** @param {(isTyping: boolean) => void} onTypingChange */
  constructor(onTypingChange) {
    this.onTypingChange = onTypingChange;
  }

  get isTooEarly() {
    return performance.now() < this.tooEarlyUntil;
  }

  noteDecision() {
    this.holdDecisions(REPEAT_MS);
  }

  noteLoadedRecord() {
    this.holdDecisions(READING_MS);
  }

  noteUnexpectedRecord() {
    this.holdDecisions(NOTICING_MS);
    this.waitForPause();
  }

  /** @param {number} ms */
  holdDecisions(ms) {
    this.tooEarlyUntil = Math.max(this.tooEarlyUntil, performance.now() + ms);
  }

  /** Keeps keys from acting until the user has paused, and so has seen what is on screen. */
  waitForPause() {
    this.setTyping(true);
    clearTimeout(this.pauseTimer);
    this.pauseTimer = setTimeout(() => this.setTyping(false), TYPING_PAUSE_MS);
  }

  /** @param {boolean} isTyping */
  setTyping(isTyping) {
    this.isTyping = isTyping;
    this.onTypingChange(isTyping);
  }

  /**
   * Says what a key is to do: act as its shortcut, open the comment, or nothing.
   * @param {string} key
   * @param {object} state
   * @param {boolean} state.isShortcut
   * @param {boolean} state.isBusy Whether the review waits for the server.
   * @param {boolean} state.mayOpenComment Whether an early R or C is the start of a comment. If a
   *   rejection needs none, it may be a letter of one that was meant for the record before.
   * @returns {"shortcut" | "comment" | "nothing"}
   */
  interpret(key, { isShortcut, isBusy, mayOpenComment }) {
    if (!this.isTyping) {
      if (key === " ") return "nothing";
      if (key === "j" || key === "k") return isBusy ? "nothing" : "shortcut";
      if (isShortcut && !isBusy && !this.isTooEarly) return "shortcut";
      if (isShortcut && mayOpenComment && (key === "r" || key === "c")) return "comment";
    }
    this.waitForPause();
    return "nothing";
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
