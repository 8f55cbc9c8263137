// Brings one session's items, each stored one once and in order, across lost connections.

import { ask, poll } from "../api.js";

export const SESSIONS = "api/assistant/sessions";

/**
 * A browser opens six connections to a host, for all its tabs together. So only a session at work
 * in a tab in view is streamed, and one at a time; all others ask for what is new.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {object} reader
 * @param {(item: ChatItem) => void} reader.take
 * @param {(error: unknown) => void} reader.report
 * @param {() => boolean} reader.isWatched Whether news matters while the session rests.
 * @param {boolean} reader.streams
 * @returns {() => void} Asks at once.
 */
export function follow(id, signal, { take, report, isWatched, streams }) {
  let [after, isWorking] = [0, true];
  const pass = (/** @type {ChatItem} */ item) => {
    if (signal.aborted || (item.seq && item.seq <= after)) return;
    after = item.seq ?? after;
    if (item.type === "status") isWorking = item.working;
    take(item);
  };
  const listen = () =>
    new Promise((resolve) => {
      const [source, ended] = [new EventSource(`${SESSIONS}/${id}/events?after=${after}`), new AbortController()];
      const end = () => {
        source.close();
        ended.abort();
        resolve(0);
      };
      source.onmessage = (event) => {
        pass(JSON.parse(event.data));
        if (!isWorking) end();
      };
      source.onerror = end;
      signal.addEventListener("abort", end, { signal: ended.signal });
      document.addEventListener("visibilitychange", end, { signal: ended.signal });
    });
  const look = async () => {
    if (!isWorking && !isWatched()) return 1000;
    /** @type {ChatSummary & {entries: ChatItem[]}} */
    const { entries, ...summary } = await ask(`${SESSIONS}/${id}`, { after });
    entries.forEach(pass);
    pass({ type: "status", ...summary });
    report(null);
    if (!isWorking) return 3000;
    if (streams && !document.hidden) {
      await navigator.locks.request("stream", { ifAvailable: true }, (lock) => lock && !signal.aborted && listen());
    }
    return 700;
  };
  const wake = poll(signal, look, (error) => signal.aborted || report(error));
  document.addEventListener("visibilitychange", wake, { signal });
  return () => {
    isWorking = true;
    wake();
  };
}
