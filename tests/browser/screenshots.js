// Takes a picture of every view, light and dark, wide and narrow, on made-up data and on none.
//
// Usage: node tests/browser/screenshots.js FOLDER [RECORDS]

import { setTimeout as sleep } from "node:timers/promises";

import { createProject, openPage } from "./support.js";

const TICKETS = `
name: tickets
description: Sorts support tickets, drafts replies to the urgent ones, and has a person approve them.
defaults: {context_scope: {observe: [source.text]}}
actions:
  - {name: triage, intent: Rate how urgent it is, prompt: 'Rate the urgency of this ticket from 1 to 5.', schema: {urgency: integer!}}
  - {name: topic, intent: Find the team that owns it, prompt: 'Name the topic of this ticket.', schema: {topic: string!}}
  - name: draft
    intent: Write a first reply
    dependencies: [triage, topic]
    guard: triage.urgency >= 3
    prompt: 'Write a short, kind reply about {{ topic.topic }}.'
    schema: {reply: string!}
    expect: {repair: auto, expectations: [{type: word_count_between, field: reply, params: {min: 5}}]}
    context_scope: {observe: [topic.topic]}
  - name: sign_off
    intent: A person reads each reply
    kind: hitl
    dependencies: [draft]
    hitl: {instructions: Reject replies that promise a refund., rejection_reasons: [promises too much, wrong tone]}
    context_scope: {observe: [draft.reply]}
  - {name: translate, intent: Put it into French, dependencies: [sign_off], guard: sign_off.hitl_status == 'approved', prompt: Translate it., schema: {reply: string!}, context_scope: {observe: [draft.reply]}}
`;
const THEMES = `
actions:
  - {name: topic, prompt: 'Name the topic of {{ source.text }}', schema: {topic: string!}}
  - {dedupe: unique, on: [source.text]}
  - {take: sample, of: topic, count: 120}
  - {name: summary, dependencies: [sample], group_by: [topic.topic], prompt: 'Sum up {{ group.key }}.', schema: {topic: string!}, context_scope: {observe: [source.id]}}
`;
const TEXTS = [
  "I was charged twice for my order last week, and the second charge is still pending.",
  "The app closes as soon as I open the settings page.",
  "Where can I download last year's invoices?",
  "My parcel says delivered, but it is not here.",
];
const fortyActions = Array.from({ length: 40 }, (_, n) => ({
  name: `step_${n}`,
  dependencies: n < 4 ? [] : [...new Set([n - 4, n - 4 - (n % 4) + ((n * 7) % 3)])].map((index) => `step_${index}`),
  prompt: n < 4 ? "{{ source.text }}" : `{{ step_${n - 4}.topic }}`,
  schema: { topic: "string!" },
}));
const rowCount = Number(process.argv[3] ?? 400);
const rows = Array.from({ length: rowCount }, (_, n) => ({ id: 1001 + n, text: `${TEXTS[n % 4]} (order ${5200 + n})` }));

const cleanups = [];
const after = (cleanup) => cleanups.unshift(cleanup);
const files = {
  "tickets/agent_config/tickets.yml": TICKETS,
  "tickets/agent_io/staging/week.json": rows,
  "forty_steps/agent_config/forty_steps.yml": { actions: fortyActions },
  "forty_steps/agent_io/staging/in.json": rows.slice(0, 3),
  "themes/agent_config/themes.yml": THEMES,
  "themes/agent_io/staging/in.json": rows.slice(0, 400),
  "unused/agent_config/unused.yml": TICKETS.replace("tickets", "unused"),
  "unfinished/agent_config/unfinished.yml": TICKETS.replace("tickets", "unfinished").replace("topic.topic }}", "topic.topik }}"),
};
const { agac, write } = await createProject(after, files, async (text) => {
  const n = Number(/order (\d+)/.exec(text)?.[1] ?? 0) - 5200;
  if (n < 400) await sleep(40 + Math.random() ** 3 * 250);
  if (text.includes("urgency")) return n % 97 === 5 ? 400 : { urgency: text.includes("strictly") && n % 9 === 0 ? 2 : 5 - (n % 5) };
  if (!text.includes("kind reply")) return { topic: ["billing", "app", "invoices", "delivery"][Math.abs(n) % 4] };
  return { reply: n === 1 && !text.includes("Sorry.") ? "Sorry." : "We are sorry about this, and will look into it today." };
});
const run = (name) => agac("run", "-a", name, "--park-reviews", "--concurrency-limit", "30").exit;
await run("forty_steps");
await run("themes");
await run("tickets");
write("tickets/agent_config/tickets.yml", TICKETS.replace("Rate the", "Rate strictly the"));
await run("tickets");

const link = await agac("ui", "--port", "0", "--no-open").link;
const { origin } = new URL(link);
const page = await openPage(after, origin);

/** Saves the current view as wide and light, wide and dark, and narrow. */
async function screenshot(name) {
  for (const [width, colorScheme] of [[1360, "light"], [1360, "dark"], [390, "light"]]) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme });
    await sleep(500);
    await page.screenshot({ path: `${process.argv[2]}/${name}-${width}-${colorScheme}.png`, fullPage: width < 500 && !["records", "changes", "members"].includes(name) });
  }
}
await screenshot("signin");
await page.goto(link);
const views = {
  home: "",
  workflow: "workflow?workflow=tickets&action=draft",
  broken: "workflow?workflow=unfinished",
  forty: "workflow?workflow=forty_steps",
  run: "run?workflow=tickets",
  changes: "changes?workflow=tickets",
  review: "review?workflow=tickets",
  operators: "run?workflow=themes",
  groups: "records?workflow=themes&action=summary",
  records: "records?workflow=tickets&action=draft",
};
for (const view of ["run", "records", "changes", "review"]) views[`empty-${view}`] = `${view}?workflow=unused`;
/** The views in which a record is opened too, with the name of that picture. */
const lineages = { groups: "members", records: "lineage" };
for (const [name, route] of Object.entries(views)) {
  await page.goto(`${origin}/#/${route}`);
  await sleep(1000 + rowCount / 4);
  await screenshot(name);
  if (!(name in lineages)) continue;
  await page.locator("a.id").nth(1).click();
  await screenshot(lineages[name]);
}
await page.goto(`${origin}/agent-settings`);
await screenshot("settings");
console.log(page.problems.length ? page.problems : "No faults.");
for (const cleanup of cleanups) await cleanup();
