// Draws the charts of a run's model calls over time: their rate, latency, tokens and cost. The
// server has already sorted the calls into bins of equal duration.

import { h, svg } from "./dom.js";
import { formatCompact, formatDuration, formatMoney, sum } from "./format.js";

// The size of a plot in SVG units. It is stretched to fit its card.
const WIDTH = 300;
const HEIGHT = 100;
const TOP_MARGIN = 4;
/** A plot has room for at least this many bins, so that a short run's bars are not huge. */
const MIN_COLUMNS = 10;

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone The CSS class that colours it.
 * @property {(number | null)[]} values One for each bin.
 */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {boolean} [isLine] Whether the series are lines. Otherwise they are stacked bars.
 * @property {string} [emptyText] What is said in place of a plot with nothing in it.
 */

/**
 * @typedef {object} Scale
 * @property {number} columnWidth
 * @property {(value: number) => number} toY
 */

/**
 * @param {Series} series
 * @param {Scale} scale
 */
function line({ tone, values }, { columnWidth, toY }) {
  const points = values.flatMap((value, column) => (value === null ? [] : [`${(column + 0.5) * columnWidth},${toY(value)}`]));
  // The final `h0` makes a single point show as a dot.
  return svg("path", { class: `line ${tone}`, d: `M${points.join("L")}h0` });
}

/**
 * @param {Series[]} series
 * @param {number[][]} columns The value of each series, for each bin.
 * @param {Scale} scale
 */
function stackedBars(series, columns, { columnWidth, toY }) {
  return series.flatMap(({ tone }, layer) =>
    columns.map((values, column) => {
      const bottom = toY(sum(values.slice(0, layer)));
      const top = toY(sum(values.slice(0, layer + 1)));
      return svg("rect", { class: tone, x: (column + 0.1) * columnWidth, y: top, width: columnWidth * 0.8, height: bottom - top });
    }),
  );
}

/**
 * @param {Chart} chart
 * @param {number} binMs
 */
function chartCard({ title, series, format, isLine, emptyText }, binMs) {
  const columns = series[0].values.map((_, column) => series.map(({ values }) => values[column] ?? 0));
  const maximum = Math.max(...columns.map((values) => (isLine ? Math.max(...values) : sum(values))));
  const hasData = maximum > 0;
  const legend = hasData && series.length > 1 && series.map(({ name, tone }) => h("span", { class: `key ${tone}` }, name));
  const figure = h("figure", { class: "card chart" }, h("figcaption", {}, h("h2", {}, title), legend));
  if (!hasData) {
    figure.append(h("p", { class: "muted" }, emptyText ?? "Nothing was reported."));
    return figure;
  }

  const columnCount = Math.max(columns.length, MIN_COLUMNS);
  const columnWidth = WIDTH / columnCount;
  /** @type {Scale} */
  const scale = { columnWidth, toY: (value) => HEIGHT - (value / maximum) * (HEIGHT - TOP_MARGIN) };
  const marks = isLine ? series.map((one) => line(one, scale)) : stackedBars(series, columns, scale);
  const tooltips = columns.map((values, column) => {
    const text = values.map((value, layer) => `${series[layer].name}: ${format(value)}`).join(", ");
    const tooltip = svg("title", {}, `At ${formatDuration(column * binMs)}. ${text}`);
    return svg("rect", { class: "tip", x: column * columnWidth, width: columnWidth, height: HEIGHT }, tooltip);
  });
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  figure.append(
    h("small", {}, format(maximum)),
    svg("svg", attributes, marks, tooltips),
    h("small", {}, h("span", {}, "0"), formatDuration(columnCount * binMs)),
  );
  return figure;
}

/**
 * Charts the running total of the cost, which is unknown if any call has no price.
 * @param {UsageBin[]} bins
 * @returns {Chart}
 */
function costChart(bins) {
  const isPriced = bins.every((bin) => bin.cost !== null);
  const values = [];
  let total = 0;
  for (const bin of bins) {
    total += bin.cost ?? 0;
    values.push(isPriced ? total : null);
  }
  return {
    title: "Cost so far",
    format: formatMoney,
    isLine: true,
    series: [{ name: "cost", tone: "busy", values }],
    emptyText: isPriced ? "These calls were free." : "Unknown: a model has no price. Add it under prices in agent_actions.yml.",
  };
}

/** @param {NonNullable<RunOverview["chart"]>} chart */
export function callCharts({ bins, width: binMs }) {
  const perSecond = (/** @type {"calls" | "retried" | "errors" | "input" | "output"} */ key) => bins.map((bin) => (bin[key] * 1000) / binMs);
  /** @type {Chart[]} */
  const charts = [
    {
      title: "Calls per second",
      format: formatCompact,
      series: [
        { name: "answered", tone: "busy", values: perSecond("calls") },
        { name: "retried", tone: "warn", values: perSecond("retried") },
        { name: "failed", tone: "bad", values: perSecond("errors") },
      ],
    },
    {
      title: "Latency",
      format: formatDuration,
      isLine: true,
      series: [
        { name: "95%", tone: "second", values: bins.map((bin) => bin.p95) },
        { name: "median", tone: "busy", values: bins.map((bin) => bin.median) },
      ],
    },
    {
      title: "Tokens per second",
      format: formatCompact,
      series: [
        { name: "in", tone: "busy", values: perSecond("input") },
        { name: "out", tone: "second", values: perSecond("output") },
      ],
    },
    costChart(bins),
  ];
  return h("div", { class: "charts" }, charts.map((chart) => chartCard(chart, binMs)));
}
