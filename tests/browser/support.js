// A project, a scripted model on loopback, the real binary, and headless Chromium.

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

/** `answer` gets a request's text, and gives the reply or an HTTP status. `after` takes each cleanup. */
export async function project(after, files, answer) {
  const server = createServer(async (request, response) => {
    const text = (await json(request)).messages.map((it) => it.content).join("\n");
    const reply = await answer(text);
    const choices = [{ message: { content: JSON.stringify(reply) }, finish_reason: "stop" }];
    const usage = { prompt_tokens: text.length, completion_tokens: 20 };
    response.statusCode = typeof reply === "number" ? reply : 200;
    response.end(JSON.stringify(typeof reply === "number" ? { error: { message: "The request was refused." } } : { choices, usage }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const root = join(mkdtempSync(join(tmpdir(), "agac-")), "support-desk");
  const write = (name, text) => {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), typeof text === "string" ? text : JSON.stringify(text));
  };
  write("agent_actions.yml", "default_agent_config: {model_vendor: openai, model_name: gpt-4o-mini}");
  Object.entries(files).forEach(([name, text]) => write(name, text));
  const base = `http://127.0.0.1:${server.address().port}/v1`;
  const env = { PATH: process.env.PATH, HOME: root, AGAC_HOME: join(dirname(root), "home"), OPENAI_API_KEY: "test", OPENAI_BASE_URL: base };
  const children = [];
  after(async () => {
    await Promise.all(children.map(({ child, exit }) => (child.kill("SIGKILL"), exit)));
    server.close().closeAllConnections();
    rmSync(dirname(root), { recursive: true, maxRetries: 5 });
  });

  /** Gives promises of its exit code, and of the first link that it prints. */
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

/** `page.faults` gathers what a page must never do: throw, break its policy, or reach out. */
export async function open(after, link, options = {}) {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  const browser = await chromium.launch({ executablePath: CHROMIUM, args });
  after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, ...options });
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && page.faults.push(it.text()));
  page.on("request", (it) => it.url().startsWith(new URL(link).origin) || page.faults.push(it.url()));
  await page.goto(link);
  return page;
}
