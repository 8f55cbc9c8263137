// Helpers for the browser tests: a temporary project that the real binary runs against a scripted
// model on loopback, and a page in headless Chromium.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const AGAC = resolve(process.env.AGAC ?? "target/debug/agac");
const CHROMIUM =
  process.env.CHROMIUM ??
  process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);

const PASSWORD = "a long enough password";

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const openTab = (page, name) => page.getByRole("navigation", { name: "Views" }).getByRole("link", { name }).click();
export const numberedRows = (count) => Array.from({ length: count }, (_, index) => ({ text: `row ${index + 1}` }));

/**
 * Starts an OpenAI-compatible server. `answer` gets a request's text, and returns the reply, an HTTP
 * status, or a list of a status and its message.
 */
async function startServer(answer) {
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    const text = messages.map((message) => message.content).join("\n");
    const reply = await answer(text);
    if (typeof reply === "number" || Array.isArray(reply)) {
      const [status, message = "The request was refused."] = [reply].flat();
      response.statusCode = status;
      response.end(JSON.stringify({ error: { message } }));
      return;
    }
    const choices = [{ message: { content: JSON.stringify(reply) }, finish_reason: "stop" }];
    const usage = { prompt_tokens: text.length, completion_tokens: 20 };
    response.end(JSON.stringify({ choices, usage }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return server;
}

/**
 * Creates a temporary project of `files`, whose model replies by `answer`. `after` registers a cleanup.
 * Returns the project's folder, and functions that write a file in it and run agac in it.
 */
export async function createProject(after, files, answer) {
  const server = await startServer(answer);
  const root = join(mkdtempSync(join(tmpdir(), "agac-")), "support-desk");
  const write = (name, text) => {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), typeof text === "string" ? text : JSON.stringify(text));
  };
  write("agent_actions.yml", "default_agent_config: {model_vendor: openai, model_name: gpt-4o-mini}");
  for (const [name, text] of Object.entries(files)) write(name, text);
  const base = `http://127.0.0.1:${server.address().port}/v1`;
  const env = { PATH: process.env.PATH, HOME: root, AGAC_HOME: join(dirname(root), "home"), OPENAI_API_KEY: "test", OPENAI_BASE_URL: base };
  const children = [];
  after(async () => {
    for (const { child } of children) child.kill("SIGKILL");
    await Promise.all(children.map(({ exit }) => exit));
    server.close().closeAllConnections();
    rmSync(dirname(root), { recursive: true, maxRetries: 5 });
  });

  /** Starts agac. Returns the lines that it prints, and promises of its exit code and of its first link. */
  function agac(...args) {
    const child = spawn(AGAC, args, { cwd: root, env, stdio: ["ignore", "pipe", "pipe"] });
    const exit = once(child, "close").then(([code]) => code);
    const lines = [];
    const link = new Promise((found) => {
      for (const input of [child.stdout, child.stderr]) {
        createInterface({ input }).on("line", (line) => {
          lines.push(line);
          if (line.includes("http://")) found(line.slice(line.indexOf("http://")));
        });
      }
      exit.then(() => found(lines.join("\n")));
    });
    children.push({ child, exit });
    return { exit, link, lines, kill: () => child.kill("SIGKILL") };
  }

  /** Runs agac to its end, checks its exit code, and returns what it printed. */
  async function finish(code, ...args) {
    const { exit, lines } = agac(...args);
    assert.equal(await exit, code, lines.join("\n"));
    return lines.join("\n");
  }

  /** Starts `agac ui`, and opens `address` in it as the local admin. */
  async function openUi(address) {
    const server = agac("ui", "--port", "0", "--no-open");
    return Object.assign(await openPage(after, `${await server.link}#/${address}`), { server });
  }

  return { agac, finish, openUi, write, root };
}

/**
 * Opens `link` in a new browser. `page.problems` collects what a page must never do: throw an
 * error, break its content security policy, or send a request to another origin.
 */
export async function openPage(after, link, options = {}) {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  const browser = await chromium.launch({ executablePath: CHROMIUM, args });
  after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, ...options });
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.message));
  page.on("console", (message) => {
    if (/Content Security|Trusted/.test(message.text())) page.problems.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(new URL(link).origin)) page.problems.push(request.url());
  });
  await page.goto(link);
  return page;
}

/** Posts to a route of the page's server as the page's user, and returns the answer. */
export async function post(page, route, data) {
  const { origin } = new URL(page.url());
  const response = await page.request.post(`${origin}/${route}`, { data, headers: { origin } });
  assert.ok(response.ok(), await response.text());
  return response.json();
}

/** Gets a route of the page's server as the page's user. */
export async function get(page, route) {
  return (await page.request.get(new URL(`/${route}`, page.url()).href)).json();
}

/** Makes an account from an admin's page, and signs it in at the same address in another browser. */
export async function openAs(after, adminPage, name, role) {
  await post(adminPage, "api/settings/user", { name, role, password: PASSWORD });
  const page = await openPage(after, adminPage.url());
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password").fill(PASSWORD);
  await button(page, "Sign in").click();
  await button(page, "Sign out").waitFor();
  return page;
}

/** Delays each of the page's requests for data. */
export function slowDown(page, ms) {
  return page.route("**/api/**", async (route) => {
    await sleep(ms);
    await route.fallback();
  });
}

/** Returns a promise, and the function that resolves it. */
export function deferred() {
  let release;
  const promise = new Promise((resolve) => (release = resolve));
  return [promise, release];
}

/** Answers the page's next confirmation, and returns a promise of its text. */
export function answerNext(page, isAccepted) {
  return new Promise((resolve) => {
    page.once("dialog", (dialog) => {
      resolve(dialog.message());
      return isAccepted ? dialog.accept() : dialog.dismiss();
    });
  });
}
