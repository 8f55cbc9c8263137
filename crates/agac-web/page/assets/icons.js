// The page's icons, as SVG line drawings on a grid of 16 by 16.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5z";
const PATHS = {
  llm: "M8 1.5l1.7 4.8 4.8 1.7-4.8 1.7L8 14.5 6.3 9.7 1.5 8l4.8-1.7z",
  tool: "M5 4.5L1.5 8 5 11.5M11 4.5L14.5 8 11 11.5M9 3L7 13",
  hitl: "M8 2a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 8 2zM2.5 14c.5-2.6 2.6-4 5.5-4s5 1.4 5.5 4",
  agent: "M2.75 5.25h10.5v8H2.75zM8 5.25v-3M6 8.5v1.25M10 8.5v1.25",
  mcp: "M5.75 1.75V5M10.25 1.75V5M3.75 5h8.5v2.5a4.25 4.25 0 0 1-8.5 0zM8 11.75v2.5",
  route: "M1.5 8H6l3-4h5M6 8l3 4h5M12 2l2 2-2 2M12 10l2 2-2 2",
  join: "M1.5 3.5H5L8.5 8 5 12.5H1.5M8.5 8H14M12 6l2 2-2 2",
  unnest: "M1.5 8H6M6 3v10M6 3h8M6 8h8M6 13h8",
  dedupe: "M2.25 2.25h8v8h-8zM12.75 5.75h1v1M13.75 9v1.5M13.75 12.75v1h-1M10.5 13.75H9M6.75 13.75h-1v-1",
  take: "M2 3h12M2 6.5h12M2 10.5h2M7 10.5h2M12 10.5h2",
  source: "M3.5 1.75h6l3 3v9.5h-9zM6 8h4M6 11h4",
  guard: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  check: "M3 8.5l3.2 3L13 4.5",
  cross: "M4 4l8 8M12 4l-8 8",
  error: `${RING}M8 5v3.5M8 11v.01`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  clock: `${RING}M8 4.75V8l2.2 1.5`,
  play: "M4.5 2.75v10.5L13 8z",
  step: "M3.5 3v10L10 8zM12.75 3v10",
  stop: "M3.75 3.75h8.5v8.5h-8.5z",
  retry: "M13.5 8A5.5 5.5 0 1 1 11.8 4M12.5 1.5v3h-3",
  undo: "M5.5 2.5l-3 3 3 3M2.5 5.5h7a4 4 0 0 1 0 8H6",
  search: "M7 2.25a4.75 4.75 0 1 0 0 9.5 4.75 4.75 0 0 0 0-9.5zM10.5 10.5L14 14",
  left: "M10 3L5 8l5 5",
  right: "M6 3l5 5-5 5",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4",
  copy: "M5.75 5.75h8v8h-8zM10.25 3.5V2.25h-8v8H3.5",
  theme: `${RING}M8 1.75v12.5M8 5h5.3M8 8h6.2M8 11h5.3`,
  leave: "M6 2.5H2.5v11H6M6.5 8H14M11 5l3 3-3 3",
  inbox: "M1.75 9L4 3h8l2.25 6v4.25H1.75zM1.75 9H5.5l1 1.75h3l1-1.75h3.75",
  chat: "M2 2.75h12v8.5H7.5L4.5 14v-2.75H2zM5 5.75h6M5 8.25h4",
  shield: "M8 1.5l5.25 2v4.25c0 3.2-2.1 5.5-5.25 6.75-3.15-1.25-5.25-3.55-5.25-6.75V3.5z",
  send: "M8 13.5v-11M3.5 7L8 2.5 12.5 7",
  clip: "M12 5v5.5a4 4 0 0 1-8 0V4.25a2.6 2.6 0 0 1 5.2 0v6a1.2 1.2 0 0 1-2.4 0V5",
  trash: "M2.5 4.25h11M6 4.25v-2h4v2M4 4.25l.6 9.5h6.8l.6-9.5",
  edit: "M2.5 13.5l.7-3.2L11 2.5 13.5 5l-7.8 7.8zM9.5 4L12 6.5",
  star: "M8 1.75l1.9 4 4.35.55-3.2 3 .85 4.35L8 11.5l-3.9 2.15.85-4.35-3.2-3 4.35-.55z",
  up: "M3 10l5-5 5 5",
  down: "M3 6l5 5 5-5",
  settings: "M2 4.5h6.5M12.5 4.5H14M2 11.5h1.5M7.5 11.5H14M10.5 2.5a2 2 0 1 0 0 4 2 2 0 0 0 0-4zM5.5 9.5a2 2 0 1 0 0 4 2 2 0 0 0 0-4z",
};

/** @typedef {keyof typeof PATHS} IconName */

/**
 * @param {IconName} name
 * @returns {SVGElement}
 */
export function icon(name) {
  const drawing = svg("path", { d: PATHS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, drawing);
}

/**
 * @param {string} kind An action's kind. One without an icon of its own gets that of a tool.
 * @returns {SVGElement}
 */
export function kindIcon(kind) {
  const drawing = icon(Object.hasOwn(PATHS, kind) ? /** @type {IconName} */ (kind) : "tool");
  drawing.dataset["kind"] = kind;
  return drawing;
}
