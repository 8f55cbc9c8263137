// Imports a workflow's file. If each of its files has a form that can run from the worker's folder,
// those are written there and imported. Otherwise the slower module hooks of `hooks.mjs` are used.

import { writeFileSync } from "node:fs";
import module from "node:module";
import { pathToFileURL } from "node:url";

/** This release of Node deprecates `module.register`, so `module.registerHooks` is used. */
const FIRST_RELEASE_WITH_SYNC_HOOKS = 26;

/** @type {import("node:worker_threads").MessagePort | undefined} It takes sources to the hooks. */
let hooksPort;

if (!module.register) {
  console.error(`it is ${process.version}, which is too old`);
  process.exit(1);
}

/** @param {string} name */
const inWorkerFolder = (name) => new URL(name, import.meta.url);

/**
 * Registers the hooks, and returns the port on which to send them sources.
 * @param {string} agac
 */
async function installHooks(agac) {
  const { MessageChannel } = await import("node:worker_threads");
  const { port1, port2: port } = new MessageChannel();
  const url = inWorkerFolder("hooks.mjs").href;
  if (parseInt(process.versions.node) >= FIRST_RELEASE_WITH_SYNC_HOOKS) {
    const hooks = await import(url);
    hooks.initialize({ agac, port });
    Reflect.get(module, "registerHooks")(hooks);
  } else {
    module.register(url, { parentURL: url, data: { agac, port }, transferList: [port] });
  }
  return port1;
}

/**
 * @param {import("./hooks.mjs").Source[]} sources The workflow's own file comes first.
 * @param {string} agac The program, for files that it could not foresee.
 * @returns {Promise<{ default?: unknown }>}
 */
export async function importWorkflow(sources, agac) {
  const detached = sources.flatMap((source) => source.detached ?? []);
  if (detached.length === sources.length) {
    for (const { name, code } of detached) writeFileSync(inWorkerFolder(name), code);
    try {
      return await import(inWorkerFolder(detached[0].name).href);
    } catch (error) {
      // An import of a missing name fails before any code runs. It is repeated through the hooks,
      // so that the message names the module as the user wrote it.
      const isMissingExport =
        error instanceof SyntaxError && /^The requested module/.test(error.message);
      if (!isMissingExport) throw error;
    }
  }
  hooksPort ??= await installHooks(agac);
  hooksPort.postMessage(sources);
  return import(pathToFileURL(sources[0].path).href);
}
