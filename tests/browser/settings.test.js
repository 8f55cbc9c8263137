// Tests that the settings page loses nothing: neither what was saved elsewhere, nor what is typed.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { openProject } from "./chat_support.js";
import { answerNext, button, get, openAs, post } from "./support.js";

const MEMORY = "assistant/memory/MEMORY.md";

const openTab = (page, name) => page.getByRole("navigation", { name: "Settings" }).getByRole("link", { name }).click();

async function openSettings(t) {
  const fixture = await openProject(t, {});
  await button(fixture.page, "Assistant settings").click();
  await fixture.page.getByText("Enable the assistant").waitFor();
  return { ...fixture, dialog: fixture.page.getByRole("dialog") };
}

test("a form that has been open for a while replaces nothing that was saved elsewhere", async (t) => {
  const { page, dialog, after, write, root } = await openSettings(t);
  const other = await openAs(after, page, "other", "admin");
  await Promise.all([openTab(page, "Tools"), openTab(other, "Tools")]);
  for (const [one, pattern] of [[page, "^mine"], [other, "^theirs"]]) {
    await button(one, "Add a rule").click();
    await one.keyboard.type(pattern);
  }
  await button(other, "Save").click();
  await other.getByText("Saved.").waitFor();
  await button(page, "Save").click();
  await page.getByText("Nothing was saved, as this has been").waitFor();
  await page.getByRole("button", { name: "Drop my changes" }).click();
  assert.equal(await page.getByLabel("Pattern of rule").last().inputValue(), "^theirs");

  write(MEMORY, "First.\r\n");
  await openTab(page, "Souls");
  await button(page, "Edit global").click();
  await dialog.getByLabel("Markdown").fill("First.\nMine.\n");
  write(MEMORY, "First.\r\nThe assistant's.\r\n");
  await button(dialog, "Save").click();
  await dialog.getByText("The assistant's.").waitFor();
  await dialog.getByLabel("Markdown").fill("First.\nThe assistant's.\nMine.\n");
  await button(dialog, "Save").click();
  await dialog.waitFor({ state: "detached" });
  assert.equal(readFileSync(join(root, MEMORY), "utf8"), "First.\r\nThe assistant's.\r\nMine.\r\n");

  await openTab(page, "Users");
  await button(page, "Add a user").click();
  await dialog.getByLabel("Name").fill("third");
  await dialog.getByLabel("Password").fill("another long password");
  await post(other, "api/settings/user", { name: "third", role: "operator", password: "their long password" });
  await button(dialog, "Save").click();
  await dialog.getByRole("alert").getByText(/elsewhere|has that name/).waitFor();
  assert.equal((await get(page, "api/settings")).users.at(-1).role, "operator");

  await openTab(other, "Users");
  answerNext(other, true);
  await button(other, "Remove other").click();
  await other.getByText("You are the last admin").waitFor();
});

test("Esc, another tab and a preset ask before they discard typed text", async (t) => {
  const { page, dialog } = await openSettings(t);
  await button(page, "Add a model").click();
  await dialog.getByLabel("Display name").fill("Mine");
  const attempts = [() => page.keyboard.press("Escape"), () => page.keyboard.press("Escape"), () => dialog.getByLabel("Preset").selectOption({ index: 1 })];
  for (const attempt of attempts) {
    const asked = answerNext(page, false);
    await attempt();
    assert.match(await asked, /Discard/);
    assert.equal(await dialog.getByLabel("Display name").inputValue(), "Mine");
  }
  for (const [label, value] of [["Display name", " "], ["Id", "mine"], ["Model identifier", "m"]]) {
    await dialog.getByLabel(label, { exact: true }).fill(value);
  }
  await button(dialog, "Save").click();
  await dialog.getByText("Fill in “Display name”.").waitFor();
  answerNext(page, true);
  await button(dialog, "Cancel").click();

  await page.getByLabel("Let the model search the web").check();
  const asked = answerNext(page, false);
  await openTab(page, "Tools");
  await asked;
  assert.ok(await page.getByLabel("Let the model search the web").isChecked());
  assert.equal(new URL(page.url()).hash, "#/agent-settings");
  assert.deepEqual(page.problems, []);
});
