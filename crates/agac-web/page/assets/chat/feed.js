// Receives the items of one chat session from the server. Each stored item is delivered once and in
// order, even if the connection is lost in between.
//
// A browser opens only six connections to a host, for all its tabs together. So a session is
// streamed only while the assistant is working on it and its tab is visible, and only one session
// at a time. All other sessions are polled.

import { getJson, poll } from "../api.js";

export const SESSIONS_ROUTE = "api/assistant/sessions";

const WORKING_POLL_MS = 700;
const IDLE_POLL_MS = 3000;
/** How often a session that is not being polled checks whether polling should resume. */
const UNWATCHED_CHECK_MS = 1000;

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {object} listener
 * @param {(item: ChatItem) => void} listener.onItem
 * @param {(error: unknown) => void} listener.showError Gets null when the server answers again.
 * @param {() => boolean} listener.isWatched Says whether to poll while the session is idle.
 * @param {boolean} listener.mayStream
 * @returns {() => void} A function that polls at once.
 */
export function followSession(id, signal, { onItem, showError, isWatched, mayStream }) {
  let lastSeq = 0;
  let isWorking = true;

  /** @param {ChatItem} item */
  function deliver(item) {
    if (signal.aborted || (item.seq && item.seq <= lastSeq)) return;
    lastSeq = item.seq ?? lastSeq;
    if (item.type === "status") isWorking = item.working;
    onItem(item);
  }

  /** Streams until the work ends, the connection fails, or the tab is hidden. */
  function stream() {
    return new Promise((resolve) => {
      const source = new EventSource(`${SESSIONS_ROUTE}/${id}/events?after=${lastSeq}`);
      const listeners = new AbortController();
      const close = () => {
        source.close();
        listeners.abort();
        resolve(null);
      };
      source.onmessage = (event) => {
        deliver(JSON.parse(event.data));
        if (!isWorking) close();
      };
      source.onerror = close;
      signal.addEventListener("abort", close, { signal: listeners.signal });
      document.addEventListener("visibilitychange", close, { signal: listeners.signal });
    });
  }

  async function update() {
    if (!isWorking && !isWatched()) return UNWATCHED_CHECK_MS;
    /** @type {ChatSummary & {entries: ChatItem[]}} */
    const { entries, ...summary } = await getJson(`${SESSIONS_ROUTE}/${id}`, { after: lastSeq });
    for (const entry of entries) deliver(entry);
    deliver({ type: "status", ...summary });
    showError(null);
    if (!isWorking) return IDLE_POLL_MS;
    if (mayStream && !document.hidden) {
      // All tabs share this lock.
      await navigator.locks.request("stream", { ifAvailable: true }, async (lock) => {
        if (lock && !signal.aborted) await stream();
      });
    }
    return WORKING_POLL_MS;
  }

  const pollNow = poll(signal, update, (error) => {
    if (!signal.aborted) showError(error);
  });
  document.addEventListener("visibilitychange", pollNow, { signal });
  return () => {
    isWorking = true;
    pollNow();
  };
}
