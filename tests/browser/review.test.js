// Tests that a review records only what people decided: with two reviewers, a slow or failing
// network, stray keys, and runs that go on meanwhile.

import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { answerNext, button, createProject, get, numberedRows, openAs, openPage, openTab, post, slowDown } from "./support.js";

const PATH = "flow/agent_config/flow.yml";
const FLOW = `
actions:
  - {name: label, prompt: 'Label {{ source.text }}', schema: {label: string!}}
  - name: check
    kind: hitl
    dependencies: [label]
    hitl: {instructions: Look closely, port: 39211, timeout: 3600}
    context_scope: {observe: [source.*, label.label]}
  - {name: ship, dependencies: [check], prompt: 'Ship {{ source.text }}', schema: {label: string!}}
`;
const QUERY = "?run=flow&action=check";
/** Keys act again after a pause of this length. */
const PAUSE_MS = 800;

const echo = (text) => ({ label: text.split("\n")[0] });
const shows = (page, text) => page.getByText(text).first().waitFor();
const counts = (page, text) => page.getByRole("status").getByText(text).waitFor();
const comment = (page) => page.getByLabel("Comment");

function project(t, rows, flow = FLOW) {
  return createProject(t.after.bind(t), { [PATH]: flow, "flow/agent_io/staging/in.json": rows }, echo);
}

/** Parks the rows at the review, and opens it as the local admin. */
async function openReview(t, rows, flow) {
  const fixture = await project(t, rows, flow);
  await fixture.finish(4, "run", "-a", "flow", "--park-reviews");
  const page = await fixture.openUi("review?workflow=flow");
  await shows(page, "Record 1 of");
  return { ...fixture, page };
}

/** Presses a key as a reader does, after a look at the record. */
async function press(page, key) {
  await page.waitForTimeout(PAUSE_MS);
  await page.keyboard.press(key);
}

/** Returns the stored decisions, each as its record's text, its status and any comment. */
async function decisions(page) {
  const found = [];
  for (let position = 0, total = 1; position < total; position += 50) {
    const review = await get(page, `api/run/review${QUERY}&position=${position}`);
    total = review.total;
    found.push(...review.items.filter((item) => item.decision));
  }
  return found.map(({ fields, decision }) => `${fields.text} ${decision.status} ${decision.comment}`.trim());
}

/** Approves up to 100 records from the start. */
async function approveFirst(page, count) {
  const pages = await Promise.all([0, 50].map((position) => get(page, `api/run/review${QUERY}&position=${position}`)));
  const keys = pages.flatMap(({ items }) => items.map(({ key }) => key)).slice(0, count);
  await post(page, `api/run/review/decide${QUERY}`, { keys, status: "approved" });
}

test("two reviewers see each other's work, and neither replaces it unawares", async (t) => {
  const { page: admin, finish } = await openReview(t, numberedRows(3));
  const first = await openAs(t.after.bind(t), admin, "first", "operator");
  const second = await openAs(t.after.bind(t), admin, "second", "operator");
  await Promise.all([shows(first, "Record 1 of 3"), shows(second, "Record 1 of 3")]);

  // The second browser hears nothing, so its key rests on a record that is no longer undecided.
  const isListing = (url) => url.pathname === "/api/run/review";
  await second.route(isListing, (route) => route.abort());
  await shows(second, "The server does not answer");
  await comment(first).fill("It is rude");
  await button(first, "Reject").click();
  await counts(first, "1 rejected");
  await second.keyboard.press("a");
  await shows(second, "Nothing was stored, as first has rejected a record meanwhile");
  await second.unroute(isListing);
  await counts(second, "0 approved, 1 rejected");
  await shows(second, "Rejected by first");

  const declined = answerNext(second, false);
  await press(second, "a");
  assert.match(await declined, /Rejected by first.*It is rude/);
  assert.deepEqual(await decisions(admin), ["row 1 rejected It is rude"]);
  answerNext(second, true);
  await press(second, "a");
  await counts(first, "1 approved, 0 rejected");
  await first.keyboard.press("k");
  await first.getByText("Earlier decisions").click();
  await shows(first, "It is rude");

  answerNext(first, true);
  await button(first, "Approve the rest").click();
  await button(second, "Finish review").click();
  await shows(first, "The review is finished");
  await finish(0, "run", "-a", "flow");
  await openTab(admin, "Records");
  await admin.getByLabel("Action").selectOption("check");
  await shows(admin, "Approved by second");
  await admin.locator("a.id").nth(1).click();
  await shows(admin, "Approved by first");
});

test("a review resumes where it stopped, leads to a skipped record, and can be undone", async (t) => {
  const { page } = await openReview(t, numberedRows(120));
  await approveFirst(page, 60);
  await page.goto(new URL("/#/review?workflow=flow", page.url()).href);
  await shows(page, "Record 61 of 120");
  await page.reload();
  await shows(page, "Record 61 of 120");
  for (const next of [62, 63]) {
    await press(page, "a");
    await shows(page, `Record ${next} of 120`);
  }
  assert.deepEqual((await decisions(page)).slice(59), ["row 60 approved", "row 61 approved", "row 62 approved"]);
  await press(page, "u");
  await shows(page, "Record 62 of 120");
  await counts(page, "61 approved");

  await button(page, "Next").click();
  await shows(page, "Record 101 of 120");
  await page.locator(".queue .link").last().click();
  await press(page, "a");
  await shows(page, "Record 62 of 120");
  await press(page, "j");
  await press(page, "n");
  await shows(page, "Record 64 of 120");
});

test("a double click, a space or repeated keys decide one record", async (t) => {
  const { page } = await openReview(t, numberedRows(8));
  await button(page, "Approve").dblclick({ delay: 100 });
  await shows(page, "Record 2 of 8");
  await press(page, "Space");
  await page.waitForTimeout(PAUSE_MS);
  await button(page, "Approve").click();
  await shows(page, "Record 3 of 8");
  await press(page, "Space");
  await page.keyboard.press("Enter");
  await slowDown(page, 300);
  await page.waitForTimeout(PAUSE_MS);
  await page.keyboard.type("aaa", { delay: 200 });
  await shows(page, "Record 4 of 8");
  await page.waitForTimeout(2 * PAUSE_MS);
  assert.deepEqual(await decisions(page), ["row 1 approved", "row 2 approved", "row 3 approved"]);
});

test("typed text is a comment or nothing, on a slow network and beside the assistant", async (t) => {
  const { page } = await openReview(t, numberedRows(8));
  await slowDown(page, 300);
  await page.keyboard.type("ara rash and unfair remark", { delay: 50 });
  await shows(page, "Record 2 of 8");
  assert.equal(await comment(page).inputValue(), "a rash and unfair remark");

  await button(page, "Assistant").click();
  await page.keyboard.type("are you a");
  await page.locator(".chat > header h2").click();
  await page.waitForTimeout(PAUSE_MS);
  await page.keyboard.type("are you a");
  await page.getByText("Click the record to use the keyboard").waitFor();
  await page.locator(".current").click();
  await page.keyboard.type("that a", { delay: 50 });
  await page.waitForTimeout(2 * PAUSE_MS);
  assert.deepEqual(await decisions(page), ["row 1 approved"]);
});

test("a key that comes just as the next record appears decides nothing, and says so", async (t) => {
  const { page } = await openReview(t, numberedRows(3));
  await slowDown(page, 300);
  // The key is sent from within the page, so that it comes in the same instant as the record.
  await page.locator(".current").evaluate((record) => {
    const { KeyboardEvent, MutationObserver } = record.ownerDocument.defaultView;
    const pressA = () => setTimeout(() => record.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true })));
    new MutationObserver(() => record.textContent.includes("row 2") && pressA()).observe(record, { childList: true });
  });
  await page.keyboard.press("a");
  await page.getByText("Keys do nothing until you pause").waitFor();
  await page.waitForTimeout(2 * PAUSE_MS);
  assert.deepEqual(await decisions(page), ["row 1 approved"]);
});

test("a remark after a rejection that needs none is stored on no record", async (t) => {
  const { page } = await openReview(t, numberedRows(3), FLOW.replace("port:", "require_comment_on_reject: false, port:"));
  await page.keyboard.type("rrude and wrong", { delay: 50 });
  await shows(page, "Record 2 of 3");
  assert.equal(await comment(page).inputValue(), "");
  assert.deepEqual(await decisions(page), ["row 1 rejected"]);
});

test("ticked records that are not on screen are decided only after a question", async (t) => {
  const { page } = await openReview(t, numberedRows(3));
  await page.keyboard.type("xj");
  const question = answerNext(page, false);
  await page.keyboard.press("a");
  assert.equal(await question, "Mark 1 ticked record as approved?");
  await press(page, "r");
  await page.keyboard.type("About the first");
  await approveFirst(page, 1);
  await shows(page, "The tick is gone from 1 record");
  await page.waitForTimeout(2 * PAUSE_MS);
  await page.keyboard.press("Enter");
  await page.waitForTimeout(PAUSE_MS);
  assert.deepEqual(await decisions(page), ["row 1 approved"]);
});

test("an undo brings back the typed comment, and the decision that was replaced", async (t) => {
  const { page } = await openReview(t, numberedRows(2));
  await comment(page).fill("It is rude");
  await button(page, "Reject").click();
  await shows(page, "Record 2 of 2");
  await button(page, "Take it back").click();
  await shows(page, "Record 1 of 2");
  assert.equal(await comment(page).inputValue(), "It is rude");
  await press(page, "r");
  await shows(page, "Record 2 of 2");
  await press(page, "k");
  await press(page, "a");
  await counts(page, "1 approved, 0 rejected");
  await press(page, "u");
  await counts(page, "0 approved, 1 rejected");
  assert.deepEqual(await decisions(page), ["row 1 rejected It is rude"]);
});

test("when a run takes the record on screen, the rest of its comment goes to no other", async (t) => {
  const { page, finish } = await openReview(t, numberedRows(3));
  await comment(page).fill("This one is");
  await approveFirst(page, 1);
  await finish(4, "run", "-a", "flow", "--park-reviews");
  await shows(page, "Your comment on it was: This one is");
  await page.keyboard.type(" rude");
  assert.equal(await comment(page).inputValue(), "");
  assert.deepEqual(await decisions(page), []);
});

test("on the first page, a run that takes up decisions makes the list skip nothing", async (t) => {
  const { page, finish } = await openReview(t, numberedRows(8));
  for (const next of [2, 3]) {
    await press(page, "a");
    await shows(page, `Record ${next} of 8`);
  }
  await finish(4, "run", "-a", "flow", "--park-reviews");
  await shows(page, "Record 1 of 6");
  await press(page, "a");
  await page.locator(".current").getByText("row 4", { exact: true }).waitFor();
  assert.deepEqual(await decisions(page), ["row 3 approved"]);
});

test("after an approval fails, Enter in its comment decides nothing", async (t) => {
  const { page } = await openReview(t, numberedRows(2));
  await page.route("**/decide?*", (route) => route.fulfill({ status: 502, contentType: "text/html", body: "<h1>Bad Gateway</h1>" }), { times: 1 });
  await comment(page).fill("Well put");
  await button(page, "Approve").click();
  await shows(page, "something in between answered with HTTP 502");
  await page.locator(".review-body[aria-busy=false]").waitFor();
  await comment(page).press("Enter");
  await page.waitForTimeout(PAUSE_MS);
  assert.deepEqual(await decisions(page), []);
  await button(page, "Approve").click();
  await counts(page, "1 approved");
  assert.deepEqual(await decisions(page), ["row 1 approved Well put"]);
});

test("rejecting the rest asks for a comment, and then rejects them all", async (t) => {
  const { page } = await openReview(t, numberedRows(3));
  await button(page, "Reject the rest").click();
  await shows(page, "Say why the rest are rejected");
  answerNext(page, true);
  await page.keyboard.type("Off topic\n");
  await counts(page, "3 rejected");
  assert.deepEqual(await decisions(page), [1, 2, 3].map((row) => `row ${row} rejected Off topic`));
  await button(page, "Take it back").click();
  await counts(page, "0 rejected, 3 to go");
});

test("a comment stays with its record, also through the lineage and back", async (t) => {
  const { page } = await openReview(t, numberedRows(4));
  await page.keyboard.type("jcAbout the second");
  await page.keyboard.press("Escape");
  await page.keyboard.type("jja");
  await counts(page, "1 approved");
  assert.deepEqual(await decisions(page), ["row 4 approved"]);
  await page.locator(".queue .link").nth(1).click();
  await page.getByRole("link", { name: "Lineage" }).click();
  await shows(page, "First attempt");
  await page.goBack();
  await shows(page, "Record 2 of 4");
  assert.equal(await comment(page).inputValue(), "About the second");

  await page.locator(".queue .link").first().click();
  const question = answerNext(page, false);
  await button(page, "Approve the rest").click();
  assert.match(await question, /leaves out what you entered on 1 record, such as: About the second/);
});

test("the page follows a run that takes up the decisions during a review", async (t) => {
  const { page, finish, write } = await openReview(t, numberedRows(120));
  await approveFirst(page, 60);
  await counts(page, "60 approved");
  await page.keyboard.press("n");
  await shows(page, "Record 61 of 120");
  await comment(page).fill("Too long");

  await finish(4, "run", "-a", "flow", "--park-reviews");
  await shows(page, "Record 1 of 60");
  await button(page, "Reject").click();
  await page.locator(".current").getByText("row 62", { exact: true }).waitFor();
  assert.deepEqual(await decisions(page), ["row 61 rejected Too long"]);

  write(PATH, FLOW.replace("Label", "Tag"));
  await shows(page, "These values are outdated");
  await finish(4, "run", "-a", "flow", "--park-reviews");
  await shows(page, "A run has changed the record that was on screen");
  await counts(page, "0 approved, 0 rejected, 120 to go");
});

test("a deadline is shown, and nothing is published when it passes", async (t) => {
  const { agac, root, finish } = await project(t, numberedRows(2), FLOW.replace("3600", "10"));
  const run = agac("run", "-a", "flow");
  const page = await openPage(t.after.bind(t), await run.link);
  await shows(page, "The run waits until");
  answerNext(page, true);
  await button(page, "Approve the rest").click();
  await counts(page, "2 approved");
  assert.equal(await run.exit, 4);
  await shows(page, "The run stopped waiting at");
  await shows(page, "Every stored decision is kept");
  assert.equal(await page.locator(".notice.bad:visible").count(), 0);
  const published = () => (existsSync(join(root, "flow/agent_io/target/ship")) ? readdirSync(join(root, "flow/agent_io/target/ship")) : []);
  assert.deepEqual(published(), []);
  await finish(0, "run", "-a", "flow");
  assert.equal(published().length, 2);
});

test("finishing on a run's own link ends without an error", async (t) => {
  const { agac } = await project(t, numberedRows(1));
  const run = agac("run", "-a", "flow");
  const page = await openPage(t.after.bind(t), await run.link);
  await button(page, "Approve").click();
  await button(page, "Finish review").click();
  assert.equal(await run.exit, 0);
  await page.waitForEvent("requestfailed");
  await page.waitForTimeout(100);
  await shows(page, "The review is finished");
  assert.equal(await page.locator(".notice:visible").count(), 0);
});

test("a stopped run keeps its review in view, and a second review appears by itself", async (t) => {
  const second = "  - {name: legal, kind: hitl, dependencies: [ship], hitl: {instructions: Check the claims}, context_scope: {observe: [ship.label]}}\n";
  const { agac, openUi, finish } = await project(t, numberedRows(2), FLOW + second);
  const run = agac("run", "-a", "flow");
  await run.link;
  const page = await openUi("run?workflow=flow");
  await button(page, "Cancel").click();
  assert.equal(await run.exit, 130);
  await page.locator(".brand").click();
  await shows(page, "stopped");
  await page.getByText("2 records to review").click();
  answerNext(page, true);
  await button(page, "Approve the rest").click();
  await button(page, "Finish review").click();
  await shows(page, "The review is finished");
  await finish(4, "run", "-a", "flow", "--park-reviews");
  await shows(page, "Check the claims");
});

test("long, nested and right-to-left values read properly", async (t) => {
  const long = "A line of text.\n".repeat(200);
  const rows = [{ text: long, note: "iPhone לא נדלק מאז אתמול", file: "invoice\u202Efdp.exe", order: { lines: [{ price: 0, remark: "two\nlines" }] } }, { text: long }];
  const { page } = await openReview(t, JSON.stringify(rows).replace('"price":0', '"price":19.90'));
  const record = page.locator(".current");
  assert.equal(await record.getByText("iPhone", { exact: false }).first().getAttribute("dir"), "rtl");
  await record.getByText("invoiceU+202Efdp.exe").first().waitFor();
  await record.getByText("19.90", { exact: true }).waitFor();
  assert.doesNotMatch(await record.textContent(), /[{}]|\\n/);
  await page.mouse.wheel(0, 3000);
  await press(page, "a");
  await shows(page, "Record 2 of 2");
  const { y } = await page.getByText("Record 2 of 2").boundingBox();
  assert.ok(y >= 0 && y < 450, String(y));
  assert.deepEqual(page.problems, []);
});
