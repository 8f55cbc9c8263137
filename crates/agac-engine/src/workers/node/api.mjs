// What `agac/api` exports. `agac.d.ts` documents it.

export { action, END, node, START, workflow } from "./builder.mjs";
