// Module hooks that supply the API, and the user's files as agac has transpiled them.
//
// They wait for nothing, so they serve both `module.register` and `module.registerHooks`.

import { spawnSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { receiveMessageOnPort } from "node:worker_threads";

/**
 * `code` is null for a file that Node reads itself. `imports` maps specifiers to paths.
 * @typedef {{ name: string, code: string }} Detached
 * @typedef {{ path: string, code: string | null, imports: Record<string, string>, detached: Detached | null }} Source
 * @typedef {{ agac: string, port: import("node:worker_threads").MessagePort }} Supply
 */

const API_NAMES = ["agac", "agac/api", "dagman", "dagman/api"];
const API = new URL("api.mjs", import.meta.url).href;

/** @type {Map<string, Source>} */
const sources = new Map();
/** @type {Supply} */
let supply;

/** @param {Supply} given */
export function initialize(given) {
  supply = given;
}

/** @param {Source[]} batch */
function keep(batch) {
  for (const source of batch) {
    if (!sources.has(source.path)) sources.set(source.path, source);
  }
}

/** @param {string | undefined} url */
function sourceAt(url) {
  for (let mail; (mail = receiveMessageOnPort(supply.port));) keep(mail.message);
  return url?.startsWith("file:") ? sources.get(fileURLToPath(url)) : undefined;
}

/**
 * Asks for a file that agac could not foresee, such as one whose name is computed.
 * @param {string | URL} url
 * @returns {Source | undefined}
 */
function fetchSource(url) {
  const args = ["transpile", fileURLToPath(url)];
  const asked = spawnSync(supply.agac, args, { encoding: "utf8", maxBuffer: Infinity });
  if (asked.status !== 0) throw asked.error ?? new SyntaxError(asked.stderr.trim());
  const batch = JSON.parse(asked.stdout);
  keep(batch);
  return batch[0];
}

/** @type {import("node:module").ResolveHook} */
export function resolve(specifier, context, next) {
  if (API_NAMES.includes(specifier)) return { url: API, shortCircuit: true };
  const parent = sourceAt(context.parentURL);
  let path = parent && Object.hasOwn(parent.imports, specifier) ? parent.imports[specifier] : null;
  if (parent && !path && /^\.\.?\//.test(specifier)) {
    const url = new URL(specifier, context.parentURL);
    if (!statSync(url, { throwIfNoEntry: false })?.isFile()) path = fetchSource(url)?.path ?? null;
  }
  return path ? { url: pathToFileURL(path).href, shortCircuit: true } : next(specifier, context);
}

/** @type {import("node:module").LoadHook} */
export function load(url, context, next) {
  const path = url.startsWith("file:") ? fileURLToPath(url) : "";
  let source = (sourceAt(url) ?? (/\.m?ts$/.test(path) ? fetchSource(url) : undefined))?.code;
  // Bundlers let JSON be imported with no attribute, and the attribute's syntax varies by release.
  const isBare = !context.importAttributes?.type && !context.conditions?.includes("require");
  if (isBare && path.endsWith(".json")) {
    const text = readFileSync(path, "utf8").replace(/^\ufeff/, "");
    source = `export default JSON.parse(${JSON.stringify(text)});`;
  }
  return source == null ? next(url, context) : { format: "module", source, shortCircuit: true };
}
