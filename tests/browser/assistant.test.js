// Tests the assistant's chat panel and its settings page in a real browser, against a scripted
// model.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { call, FLOW, openChat, openProject, PATH } from "./chat_support.js";
import { button } from "./support.js";

const HOSTILE = `**Bold** <img src=x onerror="window.hacked=1"> [bad](javascript:window.hacked=1) ![pixel](http://127.0.0.1:1/p.png)

<script>window.hacked=1</script>`;

const lastResult = (requests) => requests.at(-1).messages.at(-1).content;

/** Saves a screenshot in the folder that SCREENSHOTS names, if it is set. */
async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}

test("a new user adds a model, and has an action added, which the model fixes from the diagnostics", async (t) => {
  const added = "  - {name: reply, dependencies: [lable], prompt: 'Answer {{ label.label }}', schema: {text: string!}}\n";
  let release;
  const until = new Promise((resolve) => (release = resolve));
  const { page, log, root, url, requests } = await openProject(t, {
    "Add a reply": [
      { thinking: "It needs the label.", text: "I will add it after the label.", until, ...call("patch", { path: PATH, operation: "replace", old_string: "string!}}\n", new_string: `string!}}\n${added}` }) },
      { text: "I misspelt the dependency.", ...call("patch", { path: PATH, operation: "replace", old_string: "lable", new_string: "label" }) },
      { text: "## Done\nThe workflow is **valid** again:\n\n- `reply` runs after `label`\n- it gives `text`\n\n| Action | Calls |\n|---|---|\n| reply | 1 per record |" },
    ],
  });
  await button(page, "Assistant").click();
  await page.getByText("The assistant is off").waitFor();
  await page.getByRole("link", { name: "Open the settings" }).click();
  await page.getByText("It is not a sandbox").waitFor();
  await screenshot(page, "off");
  await page.getByRole("switch", { name: "Enable the assistant" }).check();
  await page.getByText("The assistant has no model").waitFor();
  await button(page, "Add a model").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Preset").selectOption({ index: 1 });
  assert.notEqual(await dialog.getByLabel("Model identifier").inputValue(), "");
  await screenshot(page, "model");
  await dialog.getByLabel("Preset").selectOption("");
  await dialog.getByLabel("Provider").selectOption("local");
  const fields = { "Display name": "Scripted", Id: "scripted", "Model identifier": "m", "API key": "sk-stored-secret", "Input price": "2", "Output price": "10" };
  for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
  await button(dialog, "Save").click();
  await dialog.getByRole("alert").getByText(/URL/i).waitFor();
  await dialog.getByLabel("Base URL").fill(url);
  await button(dialog, "Save").click();
  await page.getByText("local · m · key stored · $2.00 in, $10.00 out").waitFor();
  await page.getByRole("button", { name: "Scripted is the default", pressed: true }).waitFor();

  await page.getByRole("navigation", { name: "Workflows" }).getByRole("link").click();
  await button(page, "Detach flow").waitFor();
  await screenshot(page, "empty");
  await page.getByLabel("Message").fill("Add a reply");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("to each ticket\n");
  await log.locator(".draft").getByText("I will add it after the label.").waitFor();
  await page.locator(".launcher.working").waitFor();
  await screenshot(page, "streaming");
  release();
  for (const line of ["+  - {name: reply, dependencies: [lable]", "+  - {name: reply, dependencies: [label]"]) {
    await button(log.locator(".pending", { hasText: line }), "Approve").click();
  }
  await log.getByRole("heading", { name: "Done" }).waitFor();
  await page.locator(".node[data-name=reply]").waitFor();
  await page.locator("main .badge", { hasText: "valid" }).waitFor();
  await page.locator(".launcher:not(.working)").waitFor();
  await page.getByRole("region", { name: "Chats" }).getByText("$0.009").waitFor();
  await screenshot(page, "fixed");
  assert.equal(requests[0].key, "Bearer sk-stored-secret");
  assert.match(JSON.stringify(requests[0].messages), /Add a reply\\nto each ticket/);
  assert.match(JSON.stringify(requests[0].messages), /flow\.yml/);
  assert.match(requests[1].messages.at(-1).content, /lable/);
  assert.equal(readFileSync(join(root, PATH), "utf8"), FLOW + added.replace("lable", "label"));

  await button(page, "New chat").click();
  await log.getByText("What shall we work on?").waitFor();
  await page.locator(".sessions .open").click();
  await log.getByRole("cell", { name: "1 per record" }).waitFor();
  page.once("dialog", (confirmation) => confirmation.accept());
  await page.getByRole("button", { name: /^Delete/ }).click();
  await page.getByText("None yet").waitFor();
  assert.deepEqual(page.problems, []);
});

test("commands are approved, rejected and stopped, and a reload keeps a prompt", async (t) => {
  const { page, log, say, root, requests } = await openChat(t, {
    "Tidy up": [call("bash", { command: "rm old.txt" }), call("bash", { command: "rm kept.txt # \u202Etxt.dlo" }), { text: "One is gone." }],
    "Wait": [call("bash", { command: "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 100" })],
    "Without asking": [call("bash", { command: "rm kept.txt" }), { text: "Both are gone." }],
  });
  const pending = log.locator(".pending");
  await say("Tidy up");
  await pending.getByText("rm old.txt", { exact: true }).waitFor();
  await page.getByLabel("Message").fill("half a thought");
  await page.reload();
  await pending.getByText("support-desk").waitFor();
  assert.equal(await page.getByLabel("Message").inputValue(), "half a thought");
  assert.ok(existsSync(join(root, "old.txt")));
  await button(pending, "Approve").click();
  await pending.getByText("rm kept.txt # U+202Etxt.dlo", { exact: true }).waitFor();
  await screenshot(page, "approval");
  await button(pending, "Reject").click();
  await log.locator(".reply", { hasText: "One is gone." }).waitFor();
  assert.match(lastResult(requests), /rejected/);
  assert.deepEqual(["old.txt", "kept.txt"].map((name) => existsSync(join(root, name))), [false, true]);
  assert.deepEqual(await log.locator(".prompt .badge").allTextContents(), ["approved", "rejected"]);

  await say("Wait");
  await pending.getByText("no rule allows").waitFor();
  await button(pending, "Approve").click();
  while (!existsSync(join(root, "pid"))) await page.waitForTimeout(20);
  await button(page, "Stop").click();
  await log.getByText("Stopped.", { exact: true }).waitFor();
  assert.throws(() => process.kill(Number(readFileSync(join(root, "pid"), "utf8")), 0), { code: "ESRCH" });

  await page.getByRole("button", { name: "Safe mode", pressed: true }).click();
  await say("Without asking");
  await log.locator(".reply", { hasText: "Both are gone." }).waitFor();
  assert.ok(!existsSync(join(root, "kept.txt")));
  assert.deepEqual(page.problems, []);
});

test("questions, sub-agents and navigation work, and hostile Markdown stays text", async (t) => {
  let release;
  const until = new Promise((resolve) => (release = resolve));
  const tasks = Array.from({ length: 8 }, (_, index) => ({ task: `Look at part ${index + 1}` }));
  const { page, log, say, requests } = await openChat(t, {
    "Look at part": [call("read", { path: PATH }), { text: "It is sound.", until }],
    "Check it": [
      call("ask_user", { question: "How deep shall I look?", options: ["Briefly", "Closely"], allow_free_text: true }),
      call("delegate", { tasks }),
      call("patch", { path: "tools/clean.py", operation: "create", content: "def clean(text):\n    return text.strip()\n" }),
      call("navigate", { path: "#/run?workflow=flow" }),
      { text: HOSTILE },
    ],
  });
  await say("Check it");
  await log.getByLabel("Closely").check();
  await screenshot(page, "question");
  await button(log, "Answer").click();
  await log.locator(".sub .tool .good").nth(7).waitFor();
  assert.match(requests[1].messages.at(-1).content, /Closely/);
  await screenshot(page, "delegated");
  release();
  await log.locator(".pending ins", { hasText: "return text.strip()" }).waitFor();
  await log.locator(".sub > summary .good").nth(7).waitFor();
  await button(page, "Light or dark").click();
  await screenshot(page, "diff");
  await button(log, "Approve").click();
  await page.getByText("Nothing has run yet").waitFor();
  await log.locator(".reply").getByText("<script>window.hacked=1</script>").waitFor();
  assert.equal(await log.locator(".reply strong").textContent(), "Bold");
  assert.equal(await log.locator("img, script").count(), 0);
  assert.deepEqual(await log.locator("a").evaluateAll((links) => links.map((link) => link.href)), ["http://127.0.0.1:1/p.png"]);
  assert.equal(await page.evaluate("window.hacked"), undefined);

  // A reload shows the earlier `navigate` call, but does not follow it again.
  await page.locator(".brand").click();
  await page.reload();
  await log.locator(".reply strong").waitFor();
  assert.equal(new URL(page.url()).hash, "#/");
  await page.setViewportSize({ width: 390, height: 780 });
  await screenshot(page, "phone");
  assert.deepEqual(page.problems, []);
});

test("seven windows on one chat all work, also without a stream", async (t) => {
  const { page, log, say, root } = await openChat(t, { "Tidy up": [call("bash", { command: "rm old.txt" }), { text: "It is gone." }] });
  await say("Tidy up");
  await log.locator(".pending").waitFor();
  const windows = [page];
  while (windows.length < 7) {
    const [opened] = await Promise.all([page.waitForEvent("popup"), page.evaluate("void open('/')")]);
    await opened.locator(".pending").waitFor();
    windows.push(opened);
  }
  await page.context().route("**/events?*", (route) => route.abort());
  await page.reload();
  await button(windows[6], "Approve").click();
  for (const tab of windows) {
    await tab.locator(".reply", { hasText: "It is gone." }).waitFor();
    assert.deepEqual([await tab.locator(".said").count(), await tab.locator(".pending").count()], [1, 0]);
  }
  assert.ok(!existsSync(join(root, "old.txt")));
});

test("the policy, a soul, a user, a token and a node are set on the settings page", async (t) => {
  const { page, root } = await openProject(t, {});
  await page.goto(new URL("/agent-settings", page.url()).href);
  const dialog = page.getByRole("dialog");
  const openTab = (name) => page.getByRole("navigation", { name: "Settings" }).getByRole("link", { name }).click();
  const save = async (fields) => {
    for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label).fill(value);
    await button(dialog, "Save").click();
  };
  await page.getByText("Limits and location").click();
  await page.getByLabel("Only these domains").fill("a.test, b.test");
  await button(page, "Save").click();
  await page.getByText("Saved.").waitFor();
  await screenshot(page, "general");

  await openTab("Tools");
  await page.getByRole("switch", { name: "delegate" }).uncheck();
  await button(page, "Add a rule").click();
  await page.keyboard.type("^git (push\n");
  await page.getByRole("alert").getByText("^git (push").waitFor();
  await page.keyboard.type(")\n");
  await page.getByText("Saved.").waitFor();
  await page.getByLabel("Try a command").fill("ls && git push");
  await page.keyboard.press("Enter");
  await page.locator(".badge", { hasText: "denied" }).waitFor();
  await screenshot(page, "tools");
  const { toolPolicy, webSearch } = JSON.parse(readFileSync(join(root, "../home/assistant/config.json"), "utf8"));
  assert.deepEqual([toolPolicy.tools.delegate, toolPolicy.bash.rules.at(-1).pattern, webSearch.allowed_domains], [false, "^git (push)", ["a.test", "b.test"]]);

  await openTab("Souls");
  await button(page, "Add a soul").click();
  await save({ Id: "terse", Markdown: "---\nname: Terse\ndescription: Few words\n---\nBe brief.\n" });
  await button(page, "Terse is the default").click();
  await page.getByRole("button", { name: "Terse is the default", pressed: true }).waitFor();
  assert.match(readFileSync(join(root, "assistant/souls/terse.md"), "utf8"), /Be brief/);
  await screenshot(page, "library");

  await openTab("Users");
  await button(page, "Add a user").click();
  await save({ Name: "robin", Password: "a long enough password" });
  await button(page, "New token for robin").click();
  const token = await dialog.getByLabel("Token", { exact: true }).inputValue();
  await button(dialog, "Done").click();
  await button(page, `Revoke ${token.split("_")[1]}`).waitFor();
  await screenshot(page, "users");
  await openTab("Nodes");
  await button(page, "Add a node").click();
  await save({ Name: "self", URL: new URL(page.url()).origin, Token: token });
  await button(page, "Edit self").waitFor();
  assert.ok(!(await page.content()).includes(token));
  assert.deepEqual(page.problems, []);
});
