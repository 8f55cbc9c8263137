// Draws a workflow's actions as boxes joined by arrows, with buttons to zoom. The graph flows to the
// right where there is room, and downwards where there is not, so positions are given "along" the
// flow and "across" it. `layout.js` decides where the boxes go, and the caller fills them.

import { h, onWidthChange, setChildren, setPixelStyles, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { button } from "./widgets.js";

// All lengths are in pixels.
const BOX_WIDTH = 196;
const DEFAULT_BOX_HEIGHT = 72;
const LEVEL_GAP = 56;
const LABELLED_LEVEL_GAP = 130;
const NEIGHBOUR_GAP = { right: 24, down: 16 };
const FRAME_PADDING = 40;
const ARROW_LENGTH = 6;
const ARROW_HALF_WIDTH = 4;
const LABEL_BASELINE_OFFSET = 4;
const MAX_LABEL_LENGTH = 15;
/** The share of the window's height that the frame may take. */
const FRAME_HEIGHT_SHARE = 0.72;

const MIN_ZOOM = 0.2;
const MAX_ZOOM = 1.5;
const ZOOM_STEP = 1.25;
/** A direction is good enough if the graph fits at this zoom. */
const GOOD_FIT_ZOOM = 0.85;
/** The graph starts at no less than this zoom, so that its text is readable, and scrolls. */
const MIN_INITIAL_ZOOM = 0.7;

/** @typedef {ReturnType<typeof arrange>} Arrangement */

/**
 * Lays the graph out in one direction, and measures it.
 * @param {GraphNode[]} nodes
 * @param {{direction: "right" | "down", hasLabels: boolean, boxHeight: number, frameWidth: number}} options
 */
function arrange(nodes, { direction, hasLabels, boxHeight, frameWidth }) {
  const isDown = direction === "down";
  const boxAlong = isDown ? boxHeight : BOX_WIDTH;
  const boxAcross = isDown ? BOX_WIDTH : boxHeight;
  const layout = layOut(nodes, boxAcross, NEIGHBOUR_GAP[direction]);
  const levelGap = hasLabels && !isDown ? LABELLED_LEVEL_GAP : LEVEL_GAP;
  /** The distance from the start of one level to that of the next. */
  const levelPitch = boxAlong + levelGap;
  const length = (layout.levelCount - 1) * levelPitch + boxAlong;
  const width = isDown ? layout.breadth : length;
  const height = isDown ? length : layout.breadth;
  const fitZoom = (frameWidth - FRAME_PADDING) / width;
  /** Returns x and y, which a template string joins with a comma, as an SVG path needs. */
  const point = (/** @type {number} */ along, /** @type {number} */ across) => (isDown ? [across, along] : [along, across]);
  return { isDown, boxAlong, boxAcross, layout, levelGap, levelPitch, width, height, fitZoom, point };
}

/**
 * @param {GraphNode[]} nodes
 * @param {{hasLabels: boolean, boxHeight: number, frameWidth: number}} options
 */
function bestArrangement(nodes, options) {
  const right = arrange(nodes, { ...options, direction: "right" });
  if (right.fitZoom >= GOOD_FIT_ZOOM) return right;
  const down = arrange(nodes, { ...options, direction: "down" });
  return down.fitZoom > right.fitZoom ? down : right;
}

/**
 * Names the first field on an edge, and counts the others.
 * @param {string} from
 * @param {string[]} fields
 */
function edgeLabel(from, fields) {
  if (fields.length === 0) return "";
  const prefix = `${from}.`;
  let label = fields[0];
  if (label.startsWith(prefix)) label = label.slice(prefix.length).replace("*", "all fields");
  if (label.length > MAX_LABEL_LENGTH) label = `${label.slice(0, MAX_LABEL_LENGTH - 1)}…`;
  return fields.length > 1 ? `${label} +${fields.length - 1}` : label;
}

/**
 * @param {import("./layout.js").Edge} edge
 * @param {string[]} fields
 * @param {Arrangement} arrangement
 */
function drawEdge({ from, to, route }, fields, { boxAlong, levelGap, levelPitch, point }) {
  const curves = route.slice(1).map((slot, index) => {
    const previous = route[index];
    const start = previous.level * levelPitch + boxAlong;
    const end = slot.level * levelPitch;
    const middle = (start + end) / 2;
    const controls = `${point(middle, previous.across)} ${point(middle, slot.across)}`;
    const curve = `M${point(start, previous.across)}C${controls} ${point(end, slot.across)}`;
    // Where the edge only passes a level, it runs straight on between the boxes.
    return slot.name === null ? `${curve}L${point(end + boxAlong, slot.across)}` : curve;
  });
  const [beforeTarget, target] = route.slice(-2);
  const tip = target.level * levelPitch;
  const arrowhead = [
    point(tip - ARROW_LENGTH, target.across - ARROW_HALF_WIDTH),
    point(tip, target.across),
    point(tip - ARROW_LENGTH, target.across + ARROW_HALF_WIDTH),
  ];
  const label = edgeLabel(from, fields);
  const [x, y] = point(tip - levelGap / 2, (beforeTarget.across + target.across) / 2);
  return svg(
    "g",
    { "data-from": from, "data-to": to },
    svg("title", {}, `${from} → ${to}\n${fields.join("\n")}`),
    svg("path", { d: `${curves.join("")}M${arrowhead.join("L")}` }),
    label !== "" && svg("text", { x, y: y + LABEL_BASELINE_OFFSET }, label),
  );
}

/**
 * Returns the graph's element, its empty boxes by name, and a function that highlights one action.
 * @param {GraphNode[]} nodes
 * @param {AbortSignal} signal
 * @param {{fieldsOnEdge?: (from: string, to: string) => string[], boxHeight?: number}} options
 */
export function workflowGraph(nodes, signal, { fieldsOnEdge = () => [], boxHeight = DEFAULT_BOX_HEIGHT }) {
  const boxes = new Map(nodes.map((node) => [node.name, h("div", { class: "node", "data-name": node.name })]));
  const canvas = h("div", { class: "canvas" });
  const frame = h("div", { class: "frame", tabindex: 0, "aria-label": "The graph" }, canvas);
  const hasLabels = nodes.some((node) => node.needs.some((need) => fieldsOnEdge(need, node.name).length > 0));
  let zoom = 1;
  let zoomToShowAll = 1;
  let highlighted = "";

  /** @param {number} wanted */
  function setZoom(wanted) {
    zoom = Math.min(MAX_ZOOM, Math.max(MIN_ZOOM, wanted));
    canvas.style.setProperty("zoom", String(zoom));
  }

  /** @param {string} action */
  function highlight(action) {
    highlighted = action;
    for (const [name, box] of boxes) box.classList.toggle("chosen", name === action);
    for (const edge of canvas.querySelectorAll("g")) {
      edge.classList.toggle("chosen", edge.dataset["from"] === action || edge.dataset["to"] === action);
    }
  }

  /** @param {number} frameWidth */
  function draw(frameWidth) {
    const arrangement = bestArrangement(nodes, { hasLabels, boxHeight, frameWidth });
    const { layout, width, height, fitZoom } = arrangement;
    for (const [name, slot] of layout.boxes) {
      const [left, top] = arrangement.point(slot.level * arrangement.levelPitch, slot.across - arrangement.boxAcross / 2);
      const box = boxes.get(name);
      if (box) setPixelStyles(box, { left, top, width: BOX_WIDTH, height: boxHeight });
    }
    const edges = layout.edges.map((edge) => drawEdge(edge, fieldsOnEdge(edge.from, edge.to), arrangement));
    setPixelStyles(canvas, { width, height });
    setChildren(canvas, svg("svg", { width, height }, edges), [...boxes.values()]);
    zoomToShowAll = Math.min(1, fitZoom, (innerHeight * FRAME_HEIGHT_SHARE - FRAME_PADDING) / height);
    setZoom(Math.max(MIN_INITIAL_ZOOM, Math.min(1, fitZoom)));
    frame.scrollLeft = arrangement.isDown ? (frame.scrollWidth - frameWidth) / 2 : 0;
    highlight(highlighted);
  }

  onWidthChange(frame, signal, draw);
  const zoomButtons = h(
    "div",
    { class: "zoom" },
    button("minus", "", () => setZoom(zoom / ZOOM_STEP), { class: "repeats", "aria-label": "Zoom out" }),
    button("plus", "", () => setZoom(zoom * ZOOM_STEP), { class: "repeats", "aria-label": "Zoom in" }),
    button("fit", "", () => setZoom(zoomToShowAll), { "aria-label": "Show all" }),
  );
  return { element: h("div", { class: "graph" }, frame, zoomButtons), boxes, highlight };
}
