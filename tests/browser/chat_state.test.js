// Tests that the assistant's panel shows a chat as it is, and that no message is lost or sent twice.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { call, FLOW, openChat, PATH } from "./chat_support.js";
import { button, createProject, deferred, get, numberedRows, post } from "./support.js";

const NEVER = new Promise(() => {});
const WITHIN_A_MINUTE = { timeout: 60_000 };

const shield = (page, pressed) => page.getByRole("button", { name: "Safe mode", pressed });
const userTexts = (request) => request.messages.filter(({ role }) => role === "user").map(({ content }) => JSON.stringify(content));

test("safe mode is shown as it applies, and can be switched on during the work", async (t) => {
  const [until, release] = deferred();
  const { page, log, say, root } = await openChat(t, {
    "Tidy up": [call("bash", { command: "rm old.txt; exit 3" }), { text: "Now the other.", until, ...call("bash", { command: "rm kept.txt" }) }],
  });
  await shield(page, true).click();
  await say("Tidy up");
  await log.getByText("Now the other.").waitFor();
  await log.getByRole("img", { name: "exit code 3" }).waitFor();
  await page.reload();
  await page.getByText("Safe mode is off for the work under way").waitFor();
  await shield(page, false).click();
  await shield(page, true).waitFor();
  release();
  await log.locator(".pending").getByText("rm kept.txt", { exact: true }).waitFor();
  assert.deepEqual(["old.txt", "kept.txt"].map((name) => existsSync(join(root, name))), [false, true]);

  await button(page, "New chat").click();
  await page.getByRole("region", { name: "Chats" }).getByText("needs you").waitFor();
  await page.reload();
  await button(page, "Assistant needs you").waitFor();
});

test("a model that hangs or keeps refusing is reported within a minute", { concurrency: true }, async (t) => {
  const hanging = t.test("in a chat, when it hangs", async (t) => {
    const { page, say } = await openChat(t, { Hello: [{ until: NEVER }] });
    await say("Hello");
    await page.getByText(/has not answered for over \d+ s.*timeout in the settings/).waitFor(WITHIN_A_MINUTE);
  });
  const refusing = t.test("in a chat, when it refuses", async (t) => {
    const { page, say } = await openChat(t, { Hello: [{ error: [429, "Slow down"] }] });
    await say("Hello");
    await page.getByText(/has not answered.*Slow down/).waitFor(WITHIN_A_MINUTE);
  });
  const running = t.test("in a run", async (t) => {
    const [until, release] = deferred();
    const files = { [PATH]: FLOW, "flow/agent_io/staging/in.json": numberedRows(1) };
    const { agac, openUi } = await createProject(t.after.bind(t), files, () => until);
    const run = agac("run", "-a", "flow");
    const page = await openUi("run?workflow=flow");
    const notice = page.getByText(/gpt-4o-mini at .* has not answered for over/);
    await notice.waitFor(WITHIN_A_MINUTE);
    release({ label: "late" });
    assert.equal(await run.exit, 0);
    assert.match(run.lines.join("\n"), /has not answered for over[^]*answers again/);
    await notice.waitFor({ state: "detached" });
  });
  await Promise.all([hanging, refusing, running]);
});

test("a model's timeout ends the wait, and errors name the settings that help", async (t) => {
  const { page, log, say } = await openChat(t, {
    Hang: [{ until: NEVER }],
    Refuse: [{ error: [429, "Slow down"] }],
    Long: [{ error: [400, "This model's maximum context length is 4096 tokens."] }],
  }, { timeout: 1 });
  await say("Hang");
  await log.getByText("no reply within 1s (the model's timeout in the settings)").waitFor();
  await say("Refuse");
  await log.getByText("has refused every call for 1 s").waitFor();
  await say("Long");
  await log.getByText("set the model's context window").waitFor();
  await button(page, "Assistant settings").click();
  await button(page, "Edit Scripted").click();
  assert.equal(await page.getByLabel("Timeout in seconds").inputValue(), "1");
});

test("each chat keeps its model, and shows who answered", async (t) => {
  const { page, log, say, addModel, requests, finish } = await openChat(t, { Hello: [{ text: "Good day." }] }, { model: "large" });
  await addModel({ id: "cheap", name: "Cheap", model: "small" });
  const menu = page.getByLabel("Model", { exact: true });
  const isSelected = (name) => menu.locator("option:checked", { hasText: name }).waitFor({ state: "attached" });
  await menu.selectOption("cheap");
  await page.reload();
  await isSelected("Cheap");
  await say("Hello first");
  await log.getByText("Cheap").waitFor();
  await button(page, "New chat").click();
  await isSelected("Scripted");
  await say("Hello second");
  await log.getByText("Scripted").waitFor();
  await page.locator(".sessions .open", { hasText: "Hello first" }).click();
  await page.reload();
  await say("Hello again");
  await log.locator(".reply").nth(1).waitFor();

  await finish(0, "assistant", "model", "remove", "scripted");
  await page.locator(".sessions .open", { hasText: "Hello second" }).click();
  await isSelected("Choose a model");
  await say("Hello once more");
  await page.getByRole("alert").getByText("`scripted`").waitFor();
  assert.deepEqual(requests.map(({ model }) => model), ["small", "large", "small"]);
});

test("a stopped or failed message is not sent with the next, and can be retried", async (t) => {
  const replies = [{ text: "Here I am." }, { text: "" }, { error: [400, "Not now"] }];
  const { page, log, say, requests } = await openChat(t, {
    "Delete the action": [{ until: NEVER }],
    "What is it for": [{ text: "It labels tickets." }],
    "Are you there": [() => replies.pop()],
  });
  await say("Delete the action");
  while (requests.length === 0) await page.waitForTimeout(20);
  await button(page, "Stop").click();
  await button(log, "Retry").waitFor();
  await say("What is it for?");
  await log.getByText("It labels tickets.").waitFor();
  assert.doesNotMatch(JSON.stringify(requests.at(-1).messages), /Delete the action/);
  assert.equal(await button(log, "Retry").count(), 0);

  await say("Are you there?");
  await log.getByText("Not now").waitFor();
  await button(log, "Retry").dblclick();
  await log.getByText("The model's reply was empty.").waitFor();
  await page.waitForTimeout(600);
  await button(log, "Retry").click();
  await log.getByText("Here I am.").waitFor();
  assert.equal(requests.length, 5);
  assert.equal(userTexts(requests.at(-1)).filter((text) => text.includes("Are you there")).length, 1);
});

test("the shown part of a reply outlives the server", async (t) => {
  const { page, log, say, openUi } = await openChat(t, { Explain: [{ text: "The first half of it", until: NEVER }] });
  await say("Explain");
  await log.getByText("The first half of it").waitFor();
  page.server.kill();
  await page.server.exit;
  const restarted = await openUi("");
  await button(restarted, "Assistant").click();
  await restarted.locator(".sessions .open").click();
  await restarted.locator(".reply", { hasText: "The first half of it" }).waitFor();
  await restarted.getByText("agac ended before the work was finished").waitFor();
});

test("a long approval keeps its file and reason in view, and the graph follows a chat that is not open", async (t) => {
  const added = "  - {name: reply, dependencies: [label], prompt: 'Answer {{ label.label }}', schema: {text: string!}}\n";
  const content = FLOW + "# A remark\n".repeat(200) + added;
  const { page, log, say } = await openChat(t, { Extend: [call("patch", { path: PATH, operation: "create", content }), { text: "Done." }] });
  await say("Extend it");
  await button(log, "Approve").click({ trial: true });
  for (const text of [PATH, "it overwrites a file"]) {
    const { y } = await log.locator(".pending > header").getByText(text).boundingBox();
    assert.ok(y > 0, text);
  }
  const [{ id }] = await get(page, "api/assistant/sessions");
  const { entries } = await post(page, "api/assistant/sessions", { id });
  await button(page, "New chat").click();
  await post(page, `api/assistant/sessions/${id}/respond`, { prompt: entries.at(-1).prompt, approved: true });
  await page.locator(".node[data-name=reply]").waitFor();
});

test("Stop also holds for a new chat's first message on a slow network", async (t) => {
  const { page, say, requests } = await openChat(t, { "Tidy up": [call("bash", { command: "rm old.txt" })] });
  await button(page, "Send").waitFor();
  const [isCreated, create] = deferred();
  await page.route((url) => url.pathname === "/api/assistant/sessions", async (route) => {
    if (route.request().method() === "POST") await isCreated;
    await route.fallback();
  });
  await say("Tidy up");
  await button(page, "Stop").click();
  const cancelled = page.waitForResponse(/cancel/);
  create();
  assert.ok((await cancelled).ok());
  assert.equal(await page.getByLabel("Message").inputValue(), "Tidy up");
  assert.deepEqual(requests, []);
});
