// Sends requests to the server's JSON routes, once or repeatedly.

/** Whether this is the static site of `agac docs`, which has no server and shows no runs. */
export const IS_STATIC = document.documentElement.dataset["mode"] === "static";

/** The pause of `poll` after an error, or while the page is hidden. */
const DEFAULT_PAUSE_MS = 1000;
/** `pollSparingly` pauses for at least this long, and for this many times as long as an update took. */
const MIN_SPARING_PAUSE_MS = 1500;
const SPARING_PAUSE_FACTOR = 4;

/** The status of a request that agac's server did not answer. */
export const UNREACHABLE = 0;
export const BAD_REQUEST = 400;
export const NOT_FOUND = 404;
export const CONFLICT = 409;

let hasReloaded = false;

/**
 * Encodes `params`, without those that are null or empty.
 * @param {Params} params
 */
export function queryString(params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value != null && value !== "") query.append(name, String(value));
  }
  return query.toString();
}

/**
 * @template T
 * @param {string} path
 * @param {Params} params
 * @returns {Promise<T>}
 */
export function getJson(path, params = {}) {
  return fetchJson(path, params, {});
}

/**
 * @template T
 * @param {string} path
 * @param {object} body
 * @param {Params} params
 * @returns {Promise<T>}
 */
export function postJson(path, body = {}, params = {}) {
  return fetchJson(path, params, { method: "POST", body: JSON.stringify(body) });
}

/**
 * Returns the body of the response. Otherwise it throws an error whose `cause` is the HTTP status,
 * or `UNREACHABLE`.
 * @param {string} path
 * @param {Params} params
 * @param {RequestInit} options
 */
async function fetchJson(path, params, options) {
  const response = await fetch(`${path}?${queryString(params)}`, options).catch(() => {
    throw new Error("The server does not answer. What was stored is safe; `agac ui` starts it again.", { cause: UNREACHABLE });
  });
  // The session has ended, and reloading shows the sign-in form. The user may decline, to copy text.
  if (response.status === 401 && !hasReloaded) {
    hasReloaded = true;
    location.reload();
  }
  const body = await response.json().catch(() => undefined);
  if (response.ok && body !== undefined) return body;
  if (typeof body?.error?.message === "string") throw new Error(asSentence(body.error.message), { cause: response.status });
  throw new Error(`The server cannot be reached: something in between answered with HTTP ${response.status}. Try again.`, { cause: UNREACHABLE });
}

/** @param {string} message */
function asSentence(message) {
  return message.charAt(0).toUpperCase() + message.slice(1);
}

/**
 * @param {unknown} error
 * @param {number} status An HTTP status, or `UNREACHABLE`.
 */
export function hasStatus(error, status) {
  return error instanceof Error && error.cause === status;
}

/**
 * Calls `update` now, and again after each pause while the page is visible, until `signal` aborts.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} update Returns the next pause, in milliseconds.
 * @param {(error: unknown) => void} showError Gets each error, and null after a round without one.
 * @returns {() => void} A function that ends the current pause.
 */
export function poll(signal, update, showError) {
  let endPause = () => {};
  let isRequested = true;

  /** @param {number} ms */
  function pause(ms) {
    return new Promise((resolve) => {
      endPause = () => resolve(null);
      setTimeout(endPause, ms);
    });
  }

  async function loop() {
    while (!signal.aborted) {
      let pauseMs = DEFAULT_PAUSE_MS;
      try {
        const isDue = isRequested || !document.hidden;
        isRequested = false;
        if (isDue) {
          pauseMs = await update();
          showError(null);
        }
      } catch (error) {
        showError(error);
      }
      if (!isRequested) await pause(pauseMs);
    }
  }

  loop();
  return () => {
    isRequested = true;
    endPause();
  };
}

/**
 * Does what `poll` does, for an update that may be costly on a large run.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} update
 * @param {(error: unknown) => void} showError
 */
export function pollSparingly(signal, update, showError) {
  const timedUpdate = async () => {
    const startedAt = performance.now();
    await update();
    return Math.max(MIN_SPARING_PAUSE_MS, (performance.now() - startedAt) * SPARING_PAUSE_FACTOR);
  };
  return poll(signal, timedUpdate, showError);
}
