// Helpers for the tests of the assistant: a project whose chat talks to a scripted model.

import { startModel } from "./model.js";
import { button, createProject, post } from "./support.js";

export const PATH = "flow/agent_config/flow.yml";
export const FLOW = `name: flow
description: Labels support tickets
actions:
  - {name: label, prompt: 'Label {{ source.text }}', schema: {label: string!}}
`;
const FILES = { [PATH]: FLOW, "flow/agent_io/staging/in.json": [{ text: "one" }], "old.txt": "", "kept.txt": "" };

export const call = (name, args) => ({ calls: [[name, args]] });

/** Opens the page of a new project, whose assistant is not set up yet. `script` is that of `startModel`. */
export async function openProject(t, script) {
  const after = t.after.bind(t);
  const [project, { url, requests }] = await Promise.all([createProject(after, FILES, () => 500), startModel(after, script)]);
  const page = await project.openUi("workflow?workflow=flow");
  const log = page.getByRole("log");
  const say = async (text) => {
    await button(page, "Send").waitFor();
    await page.getByLabel("Message").fill(text);
    await page.keyboard.press("Enter");
  };
  const addModel = (settings) => post(page, "api/settings/model", { provider: "local", model: "m", baseUrl: url, ...settings });
  return { ...project, after, page, log, say, addModel, url, requests };
}

/** Opens the page with chat enabled, the scripted model added, and the chat panel open. */
export async function openChat(t, script, modelSettings = {}) {
  const fixture = await openProject(t, script);
  await fixture.addModel({ id: "scripted", name: "Scripted", inputPrice: 2, outputPrice: 10, ...modelSettings });
  await post(fixture.page, "api/settings/config", { enabled: true });
  await button(fixture.page, "Assistant").click();
  return fixture;
}
