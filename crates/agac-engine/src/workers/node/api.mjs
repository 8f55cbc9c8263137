// This is the module that a workflow gets when it imports `agac/api`. `agac.d.ts` documents it.

export { action, END, node, START, workflow } from "./builder.mjs";
