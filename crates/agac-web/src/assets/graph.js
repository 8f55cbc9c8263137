// Draws a workflow by level: across where there is room, and downwards where there is not.

import { fill, h, onWidth, place, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { button } from "./widgets.js";

const [WIDTH, HEIGHT] = [196, 72];
/** Text that is scaled further cannot be read, so the graph scrolls instead. */
const SMALLEST_FIT = 0.7;

/**
 * @param {Placed[]} nodes
 * @param {AbortSignal} signal
 * @param {(from: string, to: string) => string[]} [flowing] The fields on an edge.
 * @returns {{element: HTMLElement, boxes: Map<string, HTMLElement>, mark: (name: string) => void}}
 */
export function graph(nodes, signal, flowing = () => []) {
  const boxes = new Map(nodes.map((node) => [node.name, h("div", { class: "node", "data-name": node.name })]));
  const canvas = h("div", { class: "canvas" });
  const frame = h("div", { class: "frame", tabindex: 0, "aria-label": "The graph" }, canvas);
  let [scale, marked] = [1, ""];
  const zoom = (/** @type {number} */ to) => canvas.style.setProperty("zoom", String((scale = Math.min(1.5, Math.max(0.2, to)))));
  const mark = (/** @type {string} */ name) => {
    marked = name;
    boxes.forEach((box, own) => box.classList.toggle("chosen", own === name));
    for (const edge of canvas.querySelectorAll("g")) {
      edge.classList.toggle("chosen", [edge.dataset["from"], edge.dataset["to"]].includes(name));
    }
  };
  let whole = 1;
  onWidth(frame, signal, (room) => {
    const hasLabels = nodes.some((node) => node.needs.some((need) => flowing(need, node.name).length));
    const plans = [false, true].map((isDown) => {
      const [along, across] = isDown ? [HEIGHT, WIDTH] : [WIDTH, HEIGHT];
      const layout = layOut(nodes, across, isDown ? 16 : 24);
      const pitch = along + (hasLabels && !isDown ? 130 : 56);
      const length = (layout.levels - 1) * pitch + along;
      const [width, height] = isDown ? [layout.breadth, length] : [length, layout.breadth];
      return { isDown, along, across, layout, pitch, width, height, fit: (room - 40) / width };
    });
    const plan = plans.find((it) => it.fit >= 0.85) ?? plans.sort((a, b) => b.fit - a.fit)[0];
    const { isDown, along, across, layout, pitch, width, height } = plan;
    const point = (/** @type {number} */ a, /** @type {number} */ b) => (isDown ? [b, a] : [a, b]);
    const edges = layout.edges.map(({ from, to, way }) => {
      const curves = way.slice(1).map((slot, at) => {
        const [start, end, before] = [way[at].level * pitch + along, slot.level * pitch, way[at].across];
        const middle = (start + end) / 2;
        const curve = `M${point(start, before)}C${point(middle, before)} ${point(middle, slot.across)} ${point(end, slot.across)}`;
        return slot.name === null ? `${curve}L${point(end + along, slot.across)}` : curve;
      });
      const [last, end] = way.slice(-2);
      const tip = end.level * pitch;
      const arrow = `M${point(tip - 6, end.across - 4)}L${point(tip, end.across)}L${point(tip - 6, end.across + 4)}`;
      const all = flowing(from, to);
      const names = all.map((it) => (it.startsWith(`${from}.`) ? it.slice(from.length + 1).replace("*", "all fields") : it));
      const first = names[0]?.length > 15 ? `${names[0].slice(0, 14)}…` : names[0];
      const [x, y] = point(tip - (pitch - along) / 2, (last.across + end.across) / 2);
      return svg(
        "g",
        { "data-from": from, "data-to": to },
        svg("title", {}, `${from} → ${to}\n${all.join("\n")}`),
        svg("path", { d: curves.join("") + arrow }),
        first && svg("text", { x, y: y + 4 }, names.length > 1 ? `${first} +${names.length - 1}` : first),
      );
    });
    for (const [name, slot] of layout.boxes) {
      const [left, top] = point(slot.level * pitch, slot.across - across / 2);
      place(boxes.get(name) ?? h("div"), { left, top, width: WIDTH, height: HEIGHT });
    }
    fill(place(canvas, { width, height }), svg("svg", { width, height }, edges), [...boxes.values()]);
    whole = Math.min(1, plan.fit, (innerHeight * 0.72 - 40) / height);
    zoom(Math.max(SMALLEST_FIT, Math.min(1, plan.fit)));
    frame.scrollLeft = isDown ? (frame.scrollWidth - room) / 2 : 0;
    mark(marked);
  });
  const tools = h(
    "div",
    { class: "zoom" },
    button("minus", "", () => zoom(scale / 1.25), { "aria-label": "Zoom out" }),
    button("plus", "", () => zoom(scale * 1.25), { "aria-label": "Zoom in" }),
    button("fit", "", () => zoom(whole), { "aria-label": "Show all" }),
  );
  return { element: h("div", { class: "graph" }, frame, tools), boxes, mark };
}
