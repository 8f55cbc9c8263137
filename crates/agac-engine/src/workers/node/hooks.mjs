// Node module hooks that supply `agac/api`, and the user's files as agac has transpiled them.
// `load.mjs` installs them.
//
// They are synchronous, so they serve both `module.register` and `module.registerHooks`.

import { spawnSync } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";
import { receiveMessageOnPort } from "node:worker_threads";

/**
 * One file as agac has transpiled it. See `TranspiledModule` in `transpile.rs`.
 * @typedef {object} Source
 * @property {string} path
 * @property {string | null} code This is null for a file that Node reads itself.
 * @property {Record<string, string>} imports The path that each relative specifier means.
 * @property {{ name: string, code: string } | null} detached A form that needs no hooks.
 */

/**
 * @typedef {object} HookSettings
 * @property {string} agac The path of the agac program.
 * @property {import("node:worker_threads").MessagePort} port Lists of sources arrive here.
 */

/** `transpile.rs` has the same list. */
const API_NAMES = ["agac", "agac/api", "dagman", "dagman/api"];
const API_URL = new URL("api.mjs", import.meta.url).href;

/** @type {Map<string, Source>} */
const sources = new Map();
/** @type {HookSettings} */
let settings;

/** @param {HookSettings} given */
export function initialize(given) {
  settings = given;
}

/** @param {Source[]} batch */
function addSources(batch) {
  for (const source of batch) {
    if (!sources.has(source.path)) sources.set(source.path, source);
  }
}

/**
 * Returns the source of a file, after taking in all that have arrived on the port.
 * @param {string | undefined} url
 */
function sourceAt(url) {
  let received = receiveMessageOnPort(settings.port);
  while (received) {
    addSources(received.message);
    received = receiveMessageOnPort(settings.port);
  }
  return url?.startsWith("file:") ? sources.get(fileURLToPath(url)) : undefined;
}

/**
 * Has agac transpile a file that it could not foresee, such as one whose name is computed.
 * @param {string | URL} url
 * @returns {Source | undefined}
 */
function fetchSource(url) {
  const args = ["transpile", fileURLToPath(url)];
  const result = spawnSync(settings.agac, args, { encoding: "utf8", maxBuffer: Infinity });
  if (result.status !== 0) throw result.error ?? new SyntaxError(result.stderr.trim());
  const batch = JSON.parse(result.stdout);
  addSources(batch);
  return batch[0];
}

/** @type {import("node:module").ResolveHook} */
export function resolve(specifier, context, next) {
  if (API_NAMES.includes(specifier)) return { url: API_URL, shortCircuit: true };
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
  const isTypeScript = /\.m?ts$/.test(path);
  const transpiled = sourceAt(url) ?? (isTypeScript ? fetchSource(url) : undefined);
  let source = transpiled?.code;
  // Bundlers let JSON be imported with no attribute, and the attribute's syntax varies by release.
  const isPlainImport = !context.importAttributes?.type && !context.conditions?.includes("require");
  if (isPlainImport && path.endsWith(".json")) {
    const text = readFileSync(path, "utf8").replace(/^\ufeff/, "");
    source = `export default JSON.parse(${JSON.stringify(text)});`;
  }
  return source == null ? next(url, context) : { format: "module", source, shortCircuit: true };
}
