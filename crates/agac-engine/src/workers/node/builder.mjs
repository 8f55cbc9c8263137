// The builder only notes its calls and their places. agac checks the graph that they make.

import { placeOf } from "./faults.mjs";
import { describe, stringify } from "./json.mjs";

/**
 * @typedef {import("./faults.mjs").Place | undefined} At
 * @typedef {(state: unknown) => unknown} Callable
 * @typedef {"start" | "end" | { name: string }} End
 * @typedef {{ at: At, call: Record<string, unknown> }} Link
 * @typedef {{ name: string, options: unknown, at: At, links: Link[] }} Sketch
 * @typedef {Record<"node" | "route", Map<string, Callable>>} Functions
 */

const MAX_LINKS = 50_000;
const MAX_NESTING = 16;

export const START = Symbol("START");
export const END = Symbol("END");

const here = () => placeOf(new Error());

/**
 * @param {unknown} holds
 * @param {string} wanted
 * @param {unknown} given
 * @returns {asserts holds}
 */
function expect(holds, wanted, given) {
  if (!holds) throw new TypeError(`${wanted}, but was given ${describe(given)}`);
}

/**
 * A copy, so that later changes to the object do not reach the graph.
 * @param {unknown} value
 * @param {string} caller
 * @returns {unknown}
 */
function settings(value, caller) {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  expect(isObject, `${caller} takes an object of settings`, value);
  return JSON.parse(stringify(value, `the settings of ${caller}`));
}

/**
 * @param {unknown} value
 * @param {string} caller
 * @returns {End}
 */
function end(value, caller) {
  if (value === START) return "start";
  if (value === END) return "end";
  expect(typeof value === "string", `${caller} takes names, START or END`, value);
  return { name: value };
}

class Step {
  /**
   * @param {unknown} keys
   * @param {Callable} [fn]
   */
  constructor(keys, fn) {
    this.sketch = { kind: fn ? "node" : "action", keys, at: here() };
    this.fn = fn;
  }
}

/**
 * @param {Callable} fn
 * @param {unknown} options
 */
export function node(fn, options = {}) {
  expect(typeof fn === "function", "node() takes a function", fn);
  return new Step(settings(options, "node()"), fn);
}

/** @param {unknown} keys */
export function action(keys) {
  return new Step(settings(keys, "action()"));
}

/**
 * @param {string} name
 * @param {unknown} options
 */
export function workflow(name, options = {}) {
  expect(typeof name === "string", "workflow() takes a name first", name);
  return new Builder({ name, options: settings(options, "workflow()"), at: here(), links: [] });
}

export class Builder {
  /** @type {Functions} Keyed by the name as written, after the prefixes of its subgraphs. */
  functions = { node: new Map(), route: new Map() };
  /** The links, with those of subgraphs. */
  size = 0;
  nesting = 0;

  /** @param {Sketch} sketch */
  constructor(sketch) {
    this.name = sketch.name;
    this.sketch = sketch;
  }

  /**
   * @param {string} name
   * @param {Step} step
   */
  add(name, step) {
    expect(typeof name === "string", "add() takes a name first", name);
    expect(step instanceof Step, "add() takes node(...) or action({...}) after the name", step);
    if (step.fn) this.functions.node.set(name, step.fn);
    return this.#link({ add: { name, step: step.sketch } });
  }

  /**
   * @param {unknown} from
   * @param {unknown} to
   */
  edge(from, to) {
    return this.#link({ edge: { from: end(from, "edge()"), to: end(to, "edge()") } });
  }

  /**
   * @param {unknown} from
   * @param {unknown[]} targets
   * @param {Callable} fn
   */
  condEdge(from, targets, fn) {
    expect(Array.isArray(targets), "condEdge() takes an array of targets second", targets);
    expect(typeof fn === "function", "condEdge() takes a function third", fn);
    const [source, ...ends] = [from, ...targets].map((it) => end(it, "condEdge()"));
    this.functions.route.set(String(from), fn);
    return this.#link({ choice: { from: source, targets: ends } });
  }

  /**
   * @param {string} prefix
   * @param {Builder} built
   */
  subgraph(prefix, built) {
    expect(typeof prefix === "string", "subgraph() takes a prefix first", prefix);
    expect(built instanceof Builder, "subgraph() takes a workflow after the prefix", built);
    const child = built.build();
    this.size += child.size;
    this.nesting = Math.max(this.nesting, child.nesting + 1);
    if (this.nesting > MAX_NESTING) {
      throw new RangeError(`subgraphs can be nested at most ${MAX_NESTING} deep`);
    }
    for (const kind of /** @type {const} */ (["node", "route"])) {
      child.functions[kind].forEach((fn, name) =>
        this.functions[kind].set(`${prefix}.${name}`, fn),
      );
    }
    return this.#link({ subgraph: { prefix, child: child.sketch } });
  }

  /** A copy, which further calls on this builder leave as it is. */
  build() {
    const built = new Builder({ ...this.sketch, links: [...this.sketch.links] });
    built.functions = { node: new Map(this.functions.node), route: new Map(this.functions.route) };
    built.size = this.size;
    built.nesting = this.nesting;
    return built;
  }

  /** @param {Link["call"]} call */
  #link(call) {
    if (++this.size > MAX_LINKS) {
      throw new RangeError(`a workflow can have at most ${MAX_LINKS} nodes and edges`);
    }
    this.sketch.links.push({ at: here(), call });
    return this;
  }
}
