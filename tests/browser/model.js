// A scripted model on loopback, which streams as an OpenAI-compatible server does.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * Starts the model, and returns its URL and the list of requests that it receives.
 *
 * `script` maps words of a user's message to the turns that follow that message. A turn is
 * `{thinking, text, calls: [[name, arguments]], until}`. Its text is sent first, and its calls once
 * the promise `until` has resolved. A turn with `error: [status, message]` is refused. A turn may
 * also be a function that returns one. `after` registers the cleanup.
 */
export async function startModel(after, script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { messages, ...rest } = await json(request);
    requests.push({ messages, ...rest, key: request.headers.authorization });
    const lastUserIndex = messages.findLastIndex((message) => message.role === "user");
    const userText = JSON.stringify(messages[lastUserIndex].content);
    const [, turns] = Object.entries(script).find(([words]) => userText.includes(words));
    const turnsSoFar = messages.slice(lastUserIndex).filter((message) => message.role === "assistant").length;
    const turn = turns[turnsSoFar];
    const { thinking, text = "", calls = [], until, error } = typeof turn === "function" ? turn() : turn;
    if (error) {
      response.statusCode = error[0];
      response.end(JSON.stringify({ error: { message: error[1] } }));
      return;
    }
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const sendDelta = (delta, finish_reason = null) => send({ choices: [{ index: 0, delta, finish_reason }] });
    response.setHeader("content-type", "text/event-stream");
    if (thinking) sendDelta({ reasoning_content: thinking });
    for (const content of text.match(/.{1,12}/gs) ?? []) sendDelta({ content });
    await until;
    for (const [index, [name, args]] of calls.entries()) {
      const id = `call-${requests.length}-${index}`;
      sendDelta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: JSON.stringify(args) } }] });
    }
    sendDelta({}, calls.length ? "tool_calls" : "stop");
    send({ choices: [], usage: { prompt_tokens: 1000, completion_tokens: 100 } });
    response.end("data: [DONE]\n\n");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests };
}
