// Helpers for the browser tests: a temporary project that the real binary runs against a scripted
// model on loopback, and a page in headless Chromium.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

import { chromium } from "playwright-core";

const AGAC = resolve(process.env.AGAC ?? "target/debug/agac");
const CHROMIUM =
  process.env.CHROMIUM ??
  process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);

/** Starts an OpenAI-compatible server. `answer` gets a request's text, and returns the reply or an HTTP status. */
async function startServer(answer) {
  const server = createServer(async (request, response) => {
    const { messages } = await json(request);
    const text = messages.map((message) => message.content).join("\n");
    const reply = await answer(text);
    if (typeof reply === "number") {
      response.statusCode = reply;
      response.end(JSON.stringify({ error: { message: "The request was refused." } }));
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
    return { exit, link, lines };
  }
  return { agac, write, root };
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
