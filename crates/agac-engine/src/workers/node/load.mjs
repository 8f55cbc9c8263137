// Imports a workflow: from this folder if all its files can run here, else through module hooks.

import { writeFileSync } from "node:fs";
import module from "node:module";
import { pathToFileURL } from "node:url";

/** This release deprecates `module.register`. */
const FIRST_WITHOUT_THREAD = 26;

/** @type {import("node:worker_threads").MessagePort | undefined} Takes sources to the hooks. */
let outbox;

if (!module.register) {
  console.error(`it is ${process.version}, which is too old`);
  process.exit(1);
}

/** @param {string} name */
const here = (name) => new URL(name, import.meta.url);

/** @param {string} agac */
async function installHooks(agac) {
  const { MessageChannel } = await import("node:worker_threads");
  const { port1, port2: port } = new MessageChannel();
  const url = here("hooks.mjs").href;
  if (parseInt(process.versions.node) >= FIRST_WITHOUT_THREAD) {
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
    for (const { name, code } of detached) writeFileSync(here(name), code);
    try {
      return await import(here(detached[0].name).href);
    } catch (error) {
      // An import of a missing name fails before any code runs. The hooks give it the user's words.
      const isUnlinked = error instanceof SyntaxError && /^The requested module/.test(error.message);
      if (!isUnlinked) throw error;
    }
  }
  outbox ??= await installHooks(agac);
  outbox.postMessage(sources);
  return import(pathToFileURL(sources[0].path).href);
}
