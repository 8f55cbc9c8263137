// Talks to the server.

export const IS_STATIC = document.documentElement.dataset["mode"] === "static";

/** @param {Params} params Those that are null or empty are left out. */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * @template T
 * @param {string} path
 * @param {Params} params
 * @param {object} [body] Makes it a change.
 * @returns {Promise<T>}
 */
export async function ask(path, params = {}, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${path}?${query(params)}`, options).catch(() => {
    throw new Error("The server does not answer. What was stored is safe; `agac ui` starts it again.");
  });
  if (response.status === 401) location.reload();
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message, { cause: response.status });
  return answer;
}

/**
 * Does `work` now, and again after each pause while the page is in view.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} work Gives the pause, in milliseconds.
 * @param {(error: unknown) => void} report Gets null once it works again.
 * @returns {() => void} Ends the current pause.
 */
export function poll(signal, work, report) {
  let wake = () => {};
  let isWanted = true;
  (async () => {
    while (!signal.aborted) {
      let pause = 1000;
      try {
        const isDue = isWanted || !document.hidden;
        isWanted = false;
        if (isDue) pause = await work();
        report(null);
      } catch (error) {
        report(error);
      }
      if (!isWanted) await new Promise((resolve) => setTimeout((wake = () => resolve(0)), pause));
    }
  })();
  return () => {
    isWanted = true;
    wake();
  };
}
