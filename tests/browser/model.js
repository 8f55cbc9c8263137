// A scripted model on loopback, which streams as an OpenAI-compatible server does.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * `script` holds, for each message of a user, the turns that follow it. A turn is
 * `{thinking, text, calls: [[name, arguments]], until}`; its text is sent, and then `until` awaited.
 * Gives its address, and the requests that it got.
 */
export async function model(after, script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { messages, ...rest } = await json(request);
    requests.push({ messages, ...rest, key: request.headers.authorization });
    const at = messages.findLastIndex((it) => it.role === "user");
    const turns = Object.entries(script).find(([words]) => JSON.stringify(messages[at].content).includes(words))[1];
    const { thinking, text = "", calls = [], until } = turns[messages.slice(at).filter((it) => it.role === "assistant").length];
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const piece = (delta, finish_reason = null) => send({ choices: [{ index: 0, delta, finish_reason }] });
    response.setHeader("content-type", "text/event-stream");
    if (thinking) piece({ reasoning_content: thinking });
    for (const content of text.match(/.{1,12}/gs) ?? []) piece({ content });
    await until;
    calls.forEach(([name, given], index) =>
      piece({ tool_calls: [{ index, id: `call-${requests.length}-${index}`, type: "function", function: { name, arguments: JSON.stringify(given) } }] }));
    piece({}, calls.length ? "tool_calls" : "stop");
    send({ choices: [], usage: { prompt_tokens: 1000, completion_tokens: 100 } });
    response.end("data: [DONE]\n\n");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/v1`, requests };
}
