// Sends requests to the server's JSON routes, once or repeatedly.

/** Whether this is the static site of `agac docs`, which has no server and shows no runs. */
export const IS_STATIC = document.documentElement.dataset["mode"] === "static";

/** The pause of `poll` after an error, or while the page is hidden. */
const DEFAULT_PAUSE_MS = 1000;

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
 * Returns the body of the response. If the server refuses, the error's `cause` is the HTTP status.
 * @param {string} path
 * @param {Params} params
 * @param {RequestInit} options
 */
async function fetchJson(path, params, options) {
  const response = await fetch(`${path}?${queryString(params)}`, options).catch(() => {
    throw new Error("The server does not answer. What was stored is safe; `agac ui` starts it again.");
  });
  // The session has ended, and reloading shows the sign-in form.
  if (response.status === 401) location.reload();
  const body = await response.json();
  if (!response.ok) throw new Error(body.error.message, { cause: response.status });
  return body;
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
        if (isDue) pauseMs = await update();
        showError(null);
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
