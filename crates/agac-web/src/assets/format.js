// Numbers, times and statuses in words.

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (/** @type {number} */ count) => WHOLE.format(count);
export const short = (/** @type {number} */ count) => SHORT.format(count);

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number | null} dollars */
export function money(dollars) {
  if (dollars === null) return "unknown";
  return `$${dollars === 0 || dollars >= 1 ? dollars.toFixed(2) : Number(dollars.toPrecision(2)).toFixed(9).replace(/0+$/, "")}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** @param {string} time */
export function when(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** Text as it is, and anything else as JSON. */
export const text = (/** @type {unknown} */ value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

/** @type {Record<string, Pair>} Each status's words and tone. */
const STATUSES = {
  success: ["ok", "good"],
  done: ["done", "good"],
  completed: ["done", "good"],
  approved: ["approved", "good"],
  passed: ["passed", "good"],
  valid: ["valid", "good"],
  running: ["running", "busy"],
  failed: ["failed", "bad"],
  exhausted: ["out of attempts", "bad"],
  rejected: ["rejected", "bad"],
  unreadable: ["unreadable", "bad"],
  paused_for_intervention: ["paused", "bad"],
  failed_records: ["some failed", "warn"],
  completed_with_failures: ["some failed", "warn"],
  out_of_quota: ["out of quota", "warn"],
  interrupted: ["stopped", "warn"],
  waiting: ["waiting", "warn"],
  deferred: ["waiting", "warn"],
  batch_submitted: ["in a batch", "warn"],
  awaiting_review: ["in review", "warn"],
  unprocessed: ["failed above", "quiet"],
  passthrough: ["skipped", "quiet"],
};

/**
 * @param {string} status
 * @returns {Pair}
 */
export function meaning(status) {
  return (Object.hasOwn(STATUSES, status) && STATUSES[status]) || [status.replaceAll("_", " "), "quiet"];
}
