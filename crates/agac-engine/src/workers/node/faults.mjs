// Finds the user's lines in a stack. Node has already put them through the source maps.

import { isAbsolute, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

/** @typedef {{ file: string, line: number, column: number }} Place */

const HOME = fileURLToPath(new URL(".", import.meta.url));
const FRAME = /^\s+at (?:async |.*? \()??((?:file:\/\/|\/|[A-Za-z]:\\).*):(\d+):(\d+)\)?$/;
const MAX_MESSAGE = 2_000;

/**
 * Drops the word in which a long message is cut, since agac could not mask part of a key.
 * @param {string} message
 */
function clip(message) {
  if (message.length <= MAX_MESSAGE) return message;
  return message.slice(0, MAX_MESSAGE).replace(/\S{0,500}$/, "");
}

/**
 * The frames that are neither Node's nor this worker's, innermost first.
 * @param {unknown} error
 */
function framesOf(error) {
  if (!(error instanceof Error)) return [];
  // A message may quote another stack.
  const lines = String(error.stack).replace(error.message, "").split("\n");
  return lines.flatMap((text) => {
    const [, name, line, column] = FRAME.exec(text) ?? [];
    const file = name?.startsWith("file:") ? fileURLToPath(name) : name;
    if (!file || !isAbsolute(file) || file.startsWith(HOME)) return [];
    return [{ text: text.replace(name, () => file), file, line: +line, column: +column }];
  });
}

/**
 * Where the user's own code was when the error was made.
 * @param {unknown} error
 * @returns {Place | undefined}
 */
export function placeOf(error) {
  const frame = framesOf(error).find(({ file }) => !file.includes(`${sep}node_modules${sep}`));
  return frame && { file: frame.file, line: frame.line, column: frame.column };
}

/**
 * Anything that was thrown, with its causes, and with paths from the project's root.
 * @param {unknown} error
 * @param {string} root
 */
export function report(error, root) {
  const short = (/** @type {string} */ text) =>
    text.replaceAll(root + sep, "").replace(/\p{Cs}/gu, "\ufffd");
  const said = (/** @type {unknown} */ it) =>
    it instanceof Error ? String(it.message) : typeof it === "string" ? it : inspect(it);
  const chain = [error];
  for (let it = error; it instanceof Error && it.cause !== undefined && chain.length < 5;) {
    chain.push((it = it.cause));
  }
  const at = chain.map(placeOf).find(Boolean);
  const frames = framesOf(error);
  return {
    kind: error instanceof Error ? String(error.name) : "a value",
    message: short(clip(chain.map(said).filter(Boolean).join(": "))),
    at,
    place: at && short(`${at.file}:${at.line}`),
    // A lone frame says no more than the place does.
    traceback: frames.length > 1 ? short(frames.map((it) => it.text.trim()).join("\n")) : "",
  };
}
