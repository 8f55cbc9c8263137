// The Node worker: it imports a TypeScript or JavaScript workflow for agac, and then runs its
// functions. The protocol is that of `python/agac_worker.py`.
//
// Arguments: the agac program, the project's root, and the descriptors of requests and replies.
// Each line is a request, {"convention", "file", "name", "args"}, and gets one line back,
// {"value": ...} or {"raised": ...}. An empty line asks the worker to end.
//
// The value for "load" is {"built": ...} with the workflow's definition, {"other": ...} if the file
// exports something else, or {"raised": ...} if importing it throws.

import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";

import { Builder, END } from "./builder.mjs";
import { describeError } from "./errors.mjs";
import { describe, stringify } from "./json.mjs";
import { importWorkflow } from "./load.mjs";

/**
 * @typedef {object} Request
 * @property {"load" | "node" | "route"} convention
 * @property {string} file
 * @property {string} name
 * @property {unknown[]} args
 */

/** How long timers and sockets that are still open may hold up the end. */
const LINGER_MS = 100;

const [agac, root, ...descriptors] = process.argv.splice(2);
const [requests, replies] = descriptors.map(Number);
const input = new Socket({ fd: requests, writable: false }).setEncoding("utf8");
/** @type {Map<string, Builder>} The imported workflows, by file. */
const workflows = new Map();
/** @type {((error: unknown) => void) | undefined} It fails the call in flight. */
let failCall;

/**
 * Carries out a request, and returns the reply's value as JSON.
 * @param {Request} request
 */
async function answer({ convention, file, name, args: [argument] }) {
  if (convention === "load") {
    const sources = /** @type {import("./hooks.mjs").Source[]} */ (argument);
    const exported = (await importWorkflow(sources, agac)).default;
    if (!(exported instanceof Builder)) return JSON.stringify({ other: describe(exported) });
    workflows.set(file, exported.build());
    return JSON.stringify({ built: exported.definition });
  }
  const fn = workflows.get(file)?.functions[convention].get(name);
  if (!fn) throw new Error("the file built a different graph when it was imported again");
  const result = await fn(argument);
  if (convention === "node") return stringify(result, "a patch");
  return stringify(withoutEnd(result), "a list of targets");
}

/**
 * Removes END from what a route returned. Anything but END or an array is left for agac to judge.
 * @param {unknown} targets
 */
function withoutEnd(targets) {
  if (targets === END) return [];
  return Array.isArray(targets) ? targets.filter((target) => target !== END) : targets;
}

/**
 * Answers one line of input, whatever the function throws.
 * @param {string} line
 */
async function serve(line) {
  /** @type {Request} */
  const request = JSON.parse(line);
  let reply;
  // With nothing else to wait for, the loop then runs dry, and a promise that is stuck is noticed.
  input.unref();
  try {
    const value = await new Promise((resolve, reject) => {
      failCall = reject;
      // The extra turn lets a promise that it left rejected count against it.
      answer(request).then((value) => setImmediate().then(() => resolve(value)), reject);
    });
    reply = `{"value":${value}}`;
  } catch (error) {
    const raised = describeError(error, root);
    reply = JSON.stringify(request.convention === "load" ? { value: { raised } } : { raised });
  }
  failCall = undefined;
  input.ref();
  const bytes = Buffer.from(`${reply}\n`);
  let written = 0;
  while (written < bytes.length) written += writeSync(replies, bytes, written);
}

/** Stops reading, and exits once the output is flushed even if the user's code keeps Node busy. */

function shutDown() {
  input.destroy();
  const flushAndExit = () =>
    process.stdout.write("", () => process.stderr.write("", () => process.exit()));
  setTimeout(flushAndExit, LINGER_MS).unref();
}

// Where there is no shell to move the pipes aside, this keeps printed text out of the replies.
if (replies === 1) Object.defineProperty(process, "stdout", { value: process.stderr });
process.on("uncaughtException", (error) => (failCall ?? console.error)(error));
process.on("unhandledRejection", (error) => (failCall ?? console.error)(error));
process.on("beforeExit", () =>
  failCall?.(new Error("it waits for a promise that nothing can settle")),
);
process.on("exit", () => {
  const { place } = describeError(new Error(), root);
  if (failCall && place) console.error(`process.exit() was called at ${place}`);
});

let pending = "";
input.on("end", shutDown).on("data", (/** @type {string} */ text) => {
  // Until it has the reply, agac sends no more than a space.
  pending += text;
  if (!text.includes("\n")) return;
  const line = pending.trim();
  pending = "";
  if (line) serve(line);
  else shutDown();
});
