// The API with which a TypeScript or JavaScript file builds a workflow. The builder only records
// each call and its place in the user's code. agac then checks the graph that the calls make.

import { placeOf } from "./errors.mjs";
import { describe, stringify } from "./json.mjs";

/**
 * @typedef {import("./errors.mjs").Place | undefined} CallSite
 * @typedef {(state: unknown) => unknown} Callable
 * @typedef {"start" | "end" | { name: string }} Endpoint One end of an edge.
 * @typedef {{ at: CallSite, call: Record<string, unknown> }} BuilderCall
 * @typedef {{ name: string, options: unknown, at: CallSite, links: BuilderCall[] }} Definition
 *   A workflow as agac is sent it. `links` has the calls on its builder, in order.
 * @typedef {Record<"node" | "route", Map<string, Callable>>} Functions
 */

const MAX_CALLS = 50_000;
const MAX_NESTING = 16;

export const START = Symbol("START");
export const END = Symbol("END");

const callSite = () => placeOf(new Error());

/**
 * Throws a TypeError that says what was `wanted`, unless `condition` is true.
 * @param {unknown} condition
 * @param {string} wanted
 * @param {unknown} given
 * @returns {asserts condition}
 */
function checkArgument(condition, wanted, given) {
  if (!condition) throw new TypeError(`${wanted}, but was given ${describe(given)}`);
}

/**
 * Returns a copy of an object of settings, so that later changes do not reach the graph.
 * @param {unknown} value
 * @param {string} caller
 * @returns {unknown}
 */
function copySettings(value, caller) {
  const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
  checkArgument(isObject, `${caller} takes an object of settings`, value);
  return JSON.parse(stringify(value, `the settings of ${caller}`));
}

/**
 * @param {unknown} value
 * @param {string} caller
 * @returns {Endpoint}
 */
function toEndpoint(value, caller) {
  if (value === START) return "start";
  if (value === END) return "end";
  checkArgument(typeof value === "string", `${caller} takes names, START or END`, value);
  return { name: value };
}

/** What `node` and `action` return. Only a node has a function. */
class Step {
  /**
   * @param {unknown} keys
   * @param {Callable} [fn]
   */
  constructor(keys, fn) {
    this.definition = { kind: fn ? "node" : "action", keys, at: callSite() };
    this.fn = fn;
  }
}

/**
 * @param {Callable} fn
 * @param {unknown} options
 */
export function node(fn, options = {}) {
  checkArgument(typeof fn === "function", "node() takes a function", fn);
  return new Step(copySettings(options, "node()"), fn);
}

/** @param {unknown} keys */
export function action(keys) {
  return new Step(copySettings(keys, "action()"));
}

/**
 * @param {string} name
 * @param {unknown} options
 */
export function workflow(name, options = {}) {
  checkArgument(typeof name === "string", "workflow() takes a name first", name);
  return new Builder({
    name,
    options: copySettings(options, "workflow()"),
    at: callSite(),
    links: [],
  });
}

/** A workflow, while it is being built and once it is built. */
export class Builder {
  /** @type {Functions} The functions by name, each after the prefixes of its subgraphs. */
  functions = { node: new Map(), route: new Map() };
  /** The number of recorded calls, with those of subgraphs. */
  size = 0;
  /** How deeply its subgraphs are nested. */
  nesting = 0;

  /** @param {Definition} definition */
  constructor(definition) {
    this.name = definition.name;
    this.definition = definition;
  }

  /**
   * @param {string} name
   * @param {Step} step
   */
  add(name, step) {
    checkArgument(typeof name === "string", "add() takes a name first", name);
    checkArgument(
      step instanceof Step,
      "add() takes node(...) or action({...}) after the name",
      step,
    );
    if (step.fn) this.functions.node.set(name, step.fn);
    return this.#record({ add: { name, step: step.definition } });
  }

  /**
   * @param {unknown} from
   * @param {unknown} to
   */
  edge(from, to) {
    return this.#record({
      edge: { from: toEndpoint(from, "edge()"), to: toEndpoint(to, "edge()") },
    });
  }

  /**
   * @param {unknown} from
   * @param {unknown[]} targets
   * @param {Callable} fn
   */
  condEdge(from, targets, fn) {
    checkArgument(Array.isArray(targets), "condEdge() takes an array of targets second", targets);
    checkArgument(typeof fn === "function", "condEdge() takes a function third", fn);
    const source = toEndpoint(from, "condEdge()");
    const endpoints = [...targets].map((target) => toEndpoint(target, "condEdge()"));
    this.functions.route.set(String(from), fn);
    return this.#record({ choice: { from: source, targets: endpoints } });
  }

  /**
   * @param {string} prefix
   * @param {Builder} built
   */
  subgraph(prefix, built) {
    checkArgument(typeof prefix === "string", "subgraph() takes a prefix first", prefix);
    checkArgument(built instanceof Builder, "subgraph() takes a workflow after the prefix", built);
    const child = built.build();
    this.size += child.size;
    this.nesting = Math.max(this.nesting, child.nesting + 1);
    if (this.nesting > MAX_NESTING) {
      throw new RangeError(`subgraphs can be nested at most ${MAX_NESTING} deep`);
    }
    for (const kind of /** @type {const} */ (["node", "route"])) {
      for (const [name, fn] of child.functions[kind]) {
        this.functions[kind].set(`${prefix}.${name}`, fn);
      }
    }
    return this.#record({ subgraph: { prefix, child: child.definition } });
  }

  /** Returns a copy, which further calls on this builder leave as it is. */
  build() {
    const built = new Builder({ ...this.definition, links: [...this.definition.links] });
    built.functions = { node: new Map(this.functions.node), route: new Map(this.functions.route) };
    built.size = this.size;
    built.nesting = this.nesting;
    return built;
  }

  /** @param {BuilderCall["call"]} call */
  #record(call) {
    this.size += 1;
    if (this.size > MAX_CALLS) {
      throw new RangeError(`a workflow can have at most ${MAX_CALLS} nodes and edges`);
    }
    this.definition.links.push({ at: callSite(), call });
    return this;
  }
}
