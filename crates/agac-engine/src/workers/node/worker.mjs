// Runs a workflow's functions for agac, on the protocol of `python/agac_worker.py`.
//
// Arguments: the agac program, the project's root, and the descriptors of requests and replies.
// Each line is a request, {"convention", "file", "name", "args"}, and gets one line back,
// {"value": ...} or {"raised": ...}. An empty line asks the worker to end.

import { writeSync } from "node:fs";
import { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";

import { Builder, END } from "./builder.mjs";
import { report } from "./faults.mjs";
import { describe, stringify } from "./json.mjs";
import { importWorkflow } from "./load.mjs";

/** @typedef {{ convention: "load" | "node" | "route", file: string, name: string, args: unknown[] }} Request */

/** How long timers and sockets that are still open may hold up the end. */
const LINGER_MS = 100;

const [agac, root, ...descriptors] = process.argv.splice(2);
const [requests, replies] = descriptors.map(Number);
const input = new Socket({ fd: requests, writable: false }).setEncoding("utf8");
/** @type {Map<string, Builder>} */
const workflows = new Map();
/** @type {((error: unknown) => void) | undefined} Fails the call in flight. */
let abort;

/** @param {Request} request */
async function answer({ convention, file, name, args: [argument] }) {
  if (convention === "load") {
    const sources = /** @type {import("./hooks.mjs").Source[]} */ (argument);
    const exported = (await importWorkflow(sources, agac)).default;
    if (!(exported instanceof Builder)) return JSON.stringify({ other: describe(exported) });
    workflows.set(file, exported.build());
    return JSON.stringify({ built: exported.sketch });
  }
  const fn = workflows.get(file)?.functions[convention].get(name);
  if (!fn) throw new Error("the file built a different graph when it was imported again");
  const result = await fn(argument);
  if (convention === "node") return stringify(result, "a patch");
  const names =
    result === END ? [] : Array.isArray(result) ? result.filter((it) => it !== END) : result;
  return stringify(names, "a list of targets");
}

/** @param {string} line */
async function serve(line) {
  /** @type {Request} */
  const request = JSON.parse(line);
  let reply;
  // With nothing else to wait for, the loop then runs dry, and a promise that is stuck is noticed.
  input.unref();
  try {
    const value = await new Promise((resolve, reject) => {
      abort = reject;
      // The extra turn lets a promise that it left rejected count against it.
      answer(request).then((value) => setImmediate().then(() => resolve(value)), reject);
    });
    reply = `{"value":${value}}`;
  } catch (error) {
    const raised = report(error, root);
    reply = JSON.stringify(request.convention === "load" ? { value: { raised } } : { raised });
  }
  abort = undefined;
  input.ref();
  const bytes = Buffer.from(`${reply}\n`);
  for (let done = 0; done < bytes.length;) done += writeSync(replies, bytes, done);
}

function leave() {
  input.destroy();
  const flushed = () =>
    process.stdout.write("", () => process.stderr.write("", () => process.exit()));
  setTimeout(flushed, LINGER_MS).unref();
}

// Where there is no shell to move the pipes aside, this keeps printed text out of the replies.
if (replies === 1) Object.defineProperty(process, "stdout", { value: process.stderr });
process.on("uncaughtException", (error) => (abort ?? console.error)(error));
process.on("unhandledRejection", (error) => (abort ?? console.error)(error));
process.on("beforeExit", () =>
  abort?.(new Error("it waits for a promise that nothing can settle")),
);
process.on("exit", () => {
  const { place } = report(new Error(), root);
  if (abort && place) console.error(`process.exit() was called at ${place}`);
});

let pending = "";
input.on("end", leave).on("data", (/** @type {string} */ text) => {
  // Until it has the reply, agac sends no more than a space.
  pending += text;
  if (!text.includes("\n")) return;
  const line = pending.trim();
  pending = "";
  if (line) serve(line);
  else leave();
});
