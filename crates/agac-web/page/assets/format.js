// Turns numbers, times, ids and statuses into the text that the page shows.

const FULL_NUMBER = new Intl.NumberFormat("en");
const COMPACT_NUMBER = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD", maximumFractionDigits: 9 });

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;
const SHORT_ID_LENGTH = 8;

export const formatNumber = (/** @type {number} */ value) => FULL_NUMBER.format(value);
export const formatCompact = (/** @type {number} */ value) => COMPACT_NUMBER.format(value);
export const shortRecordId = (/** @type {string} */ id) => id.slice(0, SHORT_ID_LENGTH);
export const shortRunId = (/** @type {string} */ id) => id.slice(-SHORT_ID_LENGTH);

/**
 * Returns, for example, "1 record" or "2 records".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Shows cents, and further digits where an amount below a dollar needs them.
 * @param {number | null} dollars
 */
export function formatMoney(dollars) {
  if (dollars === null) return "unknown";
  return formatPrice(Number(dollars >= 1 ? dollars.toFixed(2) : dollars.toPrecision(3)));
}

/** Shows an amount without rounding it. */
export const formatPrice = (/** @type {number} */ dollars) => DOLLARS.format(dollars);

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < SECOND_MS) return `${Math.round(ms)} ms`;
  if (ms < 2 * MINUTE_MS) return `${Number((ms / SECOND_MS).toFixed(1))} s`;
  if (ms < 2 * HOUR_MS) return `${Math.round(ms / MINUTE_MS)} min`;
  return `${(ms / HOUR_MS).toFixed(1)} h`;
}

/** @param {string} time */
export function formatTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/**
 * Returns a string as it is, and anything else as JSON.
 * @param {unknown} value
 */
export function formatValue(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** @type {Record<string, StatusStyle>} */
const STATUS_STYLES = {
  success: { label: "ok", tone: "good" },
  done: { label: "done", tone: "good" },
  completed: { label: "done", tone: "good" },
  approved: { label: "approved", tone: "good" },
  passed: { label: "passed", tone: "good" },
  valid: { label: "valid", tone: "good" },
  running: { label: "running", tone: "busy" },
  failed: { label: "failed", tone: "bad" },
  exhausted: { label: "out of attempts", tone: "bad" },
  rejected: { label: "rejected", tone: "bad" },
  unreadable: { label: "unreadable", tone: "bad" },
  paused_for_intervention: { label: "paused", tone: "bad" },
  failed_records: { label: "some failed", tone: "warn" },
  completed_with_failures: { label: "some failed", tone: "warn" },
  out_of_quota: { label: "out of quota", tone: "warn" },
  interrupted: { label: "stopped", tone: "warn" },
  outdated: { label: "outdated", tone: "warn" },
  waiting: { label: "waiting", tone: "warn" },
  deferred: { label: "waiting", tone: "warn" },
  batch_submitted: { label: "in a batch", tone: "warn" },
  awaiting_review: { label: "in review", tone: "warn" },
  unprocessed: { label: "failed upstream", tone: "quiet" },
  not_needed: { label: "not needed", tone: "quiet" },
  passthrough: { label: "skipped", tone: "quiet" },
};

/**
 * Returns how to show the status of a run, an action or a record.
 * @param {string} status
 * @returns {StatusStyle}
 */
export function statusStyle(status) {
  if (Object.hasOwn(STATUS_STYLES, status)) return STATUS_STYLES[status];
  return { label: status.replaceAll("_", " "), tone: "quiet" };
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * Says who decided what and when.
 * @param {Pick<Decision, "status" | "by" | "at">} decision
 */
export function formatDecision({ status, by, at }) {
  return `${status === "approved" ? "Approved" : "Rejected"} by ${by}, ${formatTime(at)}`;
}
