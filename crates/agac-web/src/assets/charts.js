// A run's calls over time.

import { h, svg } from "./dom.js";
import { duration, money, short } from "./format.js";

const [WIDTH, HEIGHT] = [300, 100];

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {[string, string, (number | null)[]][]} series Each with its name and tone.
 * @property {(value: number) => string} show
 * @property {boolean} [isLine] Otherwise the series are stacked bars.
 * @property {string} [lack] Said in place of a chart with nothing in it.
 */

/**
 * @param {Chart} chart
 * @param {number} width Of a bin, in milliseconds.
 */
function draw({ title, series, show, isLine, lack }, width) {
  const bins = series[0][2].map((_, at) => series.map(([, , values]) => values[at] ?? 0));
  const sum = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b, 0);
  const top = Math.max(...bins.map((bin) => (isLine ? Math.max(...bin) : sum(bin))));
  const slots = Math.max(bins.length, 10);
  const [step, y] = [WIDTH / slots, (/** @type {number} */ value) => HEIGHT - (value / top) * (HEIGHT - 4)];
  const marks = series.flatMap(([, tone, values], which) => {
    const points = values.flatMap((value, at) => (value === null ? [] : [`${(at + 0.5) * step},${y(value)}`]));
    if (isLine) return [svg("path", { class: `line ${tone}`, d: `M${points.join("L")}h0` })];
    return bins.map((bin, at) => {
      const [low, high] = [y(sum(bin.slice(0, which))), y(sum(bin.slice(0, which + 1)))];
      return svg("rect", { class: tone, x: (at + 0.1) * step, y: high, width: step * 0.8, height: low - high });
    });
  });
  const tips = bins.map((bin, at) => {
    const words = bin.map((value, which) => `${series[which][0]}: ${show(value)}`).join(", ");
    const tip = svg("title", {}, `At ${duration(at * width)}. ${words}`);
    return svg("rect", { class: "tip", x: at * step, width: step, height: HEIGHT }, tip);
  });
  const legend = series.map(([name, tone]) => h("span", { class: `key ${tone}` }, name));
  const plot = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, h("h2", {}, title), top > 0 && series.length > 1 && legend),
    top > 0
      ? [h("small", {}, show(top)), svg("svg", plot, marks, tips), h("small", {}, h("span", {}, "0"), duration(slots * width))]
      : h("p", { class: "muted" }, lack ?? "Nothing was reported."),
  );
}

/** @param {NonNullable<Overview["chart"]>} chart */
export function charts({ bins, width }) {
  const rate = (/** @type {"calls" | "errors" | "input" | "output"} */ key) => bins.map((bin) => (bin[key] * 1000) / width);
  const isPriced = bins.every((bin) => bin.cost !== null);
  let total = 0;
  /** @type {Chart[]} */
  const all = [
    { title: "Calls a second", show: short, series: [["answered", "busy", rate("calls")], ["failed", "bad", rate("errors")]] },
    {
      title: "Latency",
      show: duration,
      isLine: true,
      series: [["95%", "second", bins.map((bin) => bin.p95)], ["median", "busy", bins.map((bin) => bin.median)]],
    },
    { title: "Tokens a second", show: short, series: [["in", "busy", rate("input")], ["out", "second", rate("output")]] },
    {
      title: "Cost so far",
      show: money,
      isLine: true,
      series: [["cost", "busy", bins.map((bin) => (isPriced ? (total += bin.cost ?? 0) : null))]],
      lack: isPriced ? "These calls were free." : "Unknown: a model has no price. Add it under prices in agent_actions.yml.",
    },
  ];
  return h("div", { class: "charts" }, all.map((it) => draw(it, width)));
}
