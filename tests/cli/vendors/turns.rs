//! A model's turn in a conversation, whole and in pieces, as each vendor sends it.

use serde_json::{Value, json};

use super::wire::{Ending, Vendor, Wire};
use crate::support::Reply;

pub(crate) const PAGE: &str = "https://bread.example/rye";

/// It thinks "Hm." first, and is of 100 tokens in and 20 out.
#[derive(Clone, Default)]
pub(crate) struct Turn {
    pub text: &'static str,
    /// Each tool's name and arguments. A call's id is `id_` and the name.
    pub calls: Vec<(&'static str, Value)>,
    /// Whether it draws on [`PAGE`].
    pub cites: bool,
}

fn halves(text: &Value) -> [&str; 2] {
    let text = text.as_str().unwrap();
    <[_; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2)))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Vendor {
    pub(crate) fn whole(&self, turn: &Turn) -> Value {
        let mut body = self.wire.body(turn.text, Ending::Complete);
        let calls = turn.calls.iter().map(|(name, input)| (format!("id_{name}"), name, input));
        match self.wire {
            Wire::OpenAi | Wire::Cohere => self.complete(&mut body, turn),
            Wire::Anthropic => {
                let blocks = body["content"].as_array_mut().unwrap();
                if turn.cites {
                    let page = json!({"type": "web_search_result", "url": PAGE, "title": "Rye", "encrypted_content": "e"});
                    blocks[1]["citations"] = json!([{
                        "type": "web_search_result_location", "url": PAGE, "title": "Rye",
                        "cited_text": "Rye.", "encrypted_index": "i",
                    }]);
                    blocks.splice(1..1, [
                        json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rye"}}),
                        json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]}),
                    ]);
                }
                blocks.extend(calls.map(|(id, name, input)| {
                    json!({"type": "tool_use", "id": id, "name": name, "input": input})
                }));
                if !turn.calls.is_empty() {
                    body["stop_reason"] = json!("tool_use");
                }
            }
            Wire::Gemini => {
                let candidate = &mut body["candidates"][0];
                let parts = candidate["content"]["parts"].as_array_mut().unwrap();
                parts.extend(calls.map(|(id, name, args)| {
                    json!({"functionCall": {"id": id, "name": name, "args": args}})
                }));
                if let Some(first) = parts.get_mut(2) {
                    first["thoughtSignature"] = json!("c2ln");
                }
                if turn.cites {
                    let page = json!({"web": {"uri": PAGE, "title": "Rye"}});
                    candidate["groundingMetadata"] = json!({"groundingChunks": [page]});
                }
            }
            Wire::Ollama => {
                body["message"]["tool_calls"] = calls
                    .map(|(_, name, input)| json!({"function": {"name": name, "arguments": input}}))
                    .collect();
            }
        }
        body
    }

    fn complete(&self, body: &mut Value, turn: &Turn) {
        let mut message = json!({"role": "assistant", "content": turn.text});
        match self.name {
            "openrouter" => {
                message["reasoning"] = json!("Hm.");
                message["reasoning_details"] = json!([{"type": "reasoning.text", "index": 0, "text": "Hm.", "signature": "s"}]);
            }
            "groq" => message["reasoning"] = json!("Hm."),
            "zai" => message["reasoning_content"] = json!("Hm."),
            "mistral" => {
                let thought =
                    json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
                message["content"] = json!([thought, {"type": "text", "text": turn.text}]);
            }
            _ => message["content"] = json!(format!("<think>Hm.</think>\n{}", turn.text)),
        }
        if !turn.calls.is_empty() {
            body["choices"][0]["finish_reason"] = json!("tool_calls");
            let calls = turn.calls.iter().map(|(name, input)| {
                let function = json!({"name": name, "arguments": input.to_string()});
                json!({"id": format!("id_{name}"), "type": "function", "function": function})
            });
            message["tool_calls"] = calls.collect();
        }
        if turn.cites && self.name == "zai" {
            body["web_search"] = json!([{"link": PAGE, "title": "Rye"}]);
        } else if turn.cites {
            let page = json!({"url": PAGE, "title": "Rye", "start_index": 0, "end_index": 1});
            message["annotations"] = json!([{"type": "url_citation", "url_citation": page}]);
        }
        body["choices"][0]["message"] = message;
    }

    /// The pieces in which `whole` is streamed.
    pub(crate) fn pieces(&self, whole: &Value) -> Vec<Value> {
        match self.wire {
            Wire::OpenAi | Wire::Cohere => self.chunks(whole),
            Wire::Anthropic => events(whole),
            Wire::Gemini => {
                let mut parts = Vec::new();
                for part in items(&whole["candidates"][0]["content"]["parts"]) {
                    match part.get("text") {
                        Some(text) => parts.extend(halves(text).map(|it| with(part, "text", it))),
                        None => parts.push(part.clone()),
                    }
                }
                let content = |part| json!({"role": "model", "parts": [part]});
                let mut last = whole.clone();
                last["candidates"][0]["content"] = content(json!({"text": ""}));
                let piece = |part| json!({"candidates": [{"content": content(part)}]});
                parts.into_iter().map(piece).chain([last]).collect()
            }
            Wire::Ollama => {
                let (message, empty) =
                    (&whole["message"], json!({"role": "assistant", "content": ""}));
                let texts = ["thinking", "content"]
                    .map(|key| halves(&message[key]).map(|half| with(&empty, key, half)));
                let calls =
                    items(&message["tool_calls"]).map(|it| with(&empty, "tool_calls", json!([it])));
                let piece =
                    |message| json!({"model": "test-model", "done": false, "message": message});
                let last = with(whole, "message", empty.clone());
                texts.into_iter().flatten().chain(calls).map(piece).chain([last]).collect()
            }
        }
    }

    fn chunks(&self, whole: &Value) -> Vec<Value> {
        let (choice, mut deltas) = (&whole["choices"][0], vec![json!({"role": "assistant"})]);
        let message = &choice["message"];
        for key in ["reasoning", "reasoning_content", "content"] {
            if message[key].is_string() {
                deltas.extend(halves(&message[key]).map(|half| json!({key: half})));
            }
        }
        for part in items(&message["content"]) {
            deltas.extend(match part.get("text") {
                Some(text) => halves(text).map(|half| json!({"content": half})),
                None => halves(&part["thinking"][0]["text"]).map(|half| {
                    json!({"content": [with(part, "thinking", json!([{"type": "text", "text": half}]))]})
                }),
            });
        }
        for detail in items(&message["reasoning_details"]) {
            let [start, end] = halves(&detail["text"]).map(|half| with(detail, "text", half));
            let pieces = [with(&start, "signature", Value::Null), end];
            deltas.extend(pieces.map(|piece| json!({"reasoning_details": [piece]})));
        }
        for (index, call) in items(&message["tool_calls"]).enumerate() {
            let mut pieces = vec![with(call, "index", index)];
            // Mistral sends each call whole.
            if self.name != "mistral" {
                pieces[0]["function"]["arguments"] = json!("");
                let rest = halves(&call["function"]["arguments"]);
                pieces
                    .extend(rest.map(|it| json!({"index": index, "function": {"arguments": it}})));
            }
            deltas.extend(pieces.into_iter().map(|piece| json!({"tool_calls": [piece]})));
        }
        deltas.extend(message.get("annotations").map(|all| json!({"annotations": all})));
        let chunk = |choices: Value| json!({"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "test-model", "choices": choices});
        let saying =
            |delta, end: &Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": end}]));
        let mut chunks: Vec<_> = deltas.into_iter().map(|it| saying(it, &Value::Null)).collect();
        let (end, usage) = (saying(json!({}), &choice["finish_reason"]), whole["usage"].clone());
        match self.name {
            "groq" => chunks.push(with(&end, "x_groq", json!({"usage": usage}))),
            "mistral" | "zai" | "openrouter" => chunks.push(with(&end, "usage", usage)),
            _ => chunks.extend([end, with(&chunk(json!([])), "usage", usage)]),
        }
        if let Some(pages) = whole.get("web_search") {
            chunks[0]["web_search"] = pages.clone();
        }
        chunks
    }
}

fn with(object: &Value, key: &str, value: impl Into<Value>) -> Value {
    let mut object = object.clone();
    object[key] = value.into();
    object
}

fn events(whole: &Value) -> Vec<Value> {
    let mut start = with(&with(whole, "content", json!([])), "stop_reason", Value::Null);
    start["usage"]["output_tokens"] = json!(1);
    let mut events = vec![json!({"type": "message_start", "message": start})];
    for (index, block) in items(&whole["content"]).enumerate() {
        let (mut empty, mut deltas) = (block.clone(), Vec::new());
        for key in ["text", "thinking", "signature"] {
            if let Some(text) = block.get(key) {
                empty[key] = json!("");
                let pieces = if key == "signature" { vec!["s"] } else { halves(text).into() };
                deltas.extend(
                    pieces.iter().map(|it| json!({"type": format!("{key}_delta"), key: it})),
                );
            }
        }
        if let Some(input) = block.get("input") {
            empty["input"] = json!({});
            let delta = |half| json!({"type": "input_json_delta", "partial_json": half});
            deltas.extend(halves(&input.to_string().into()).map(delta));
        }
        for citation in items(&block["citations"]) {
            empty["citations"] = json!([]);
            deltas.push(json!({"type": "citations_delta", "citation": citation}));
        }
        let event = |kind: &str| json!({"type": format!("content_block_{kind}"), "index": index});
        events.push(with(&event("start"), "content_block", empty));
        events.extend(deltas.into_iter().map(|delta| with(&event("delta"), "delta", delta)));
        events.push(event("stop"));
    }
    let (delta, usage) = (
        json!({"stop_reason": whole["stop_reason"]}),
        json!({"output_tokens": 20, "input_tokens": null}),
    );
    events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

impl Wire {
    /// A stream that stops after `pieces`, and is closed properly if `is_closed`.
    pub(crate) fn stream(self, pieces: &[Value], is_closed: bool) -> Reply {
        let frame = |piece: &Value| match (self, piece["type"].as_str()) {
            (Self::Ollama, _) => format!("{piece}\n"),
            (_, Some(kind)) => format!("event: {kind}\ndata: {piece}\n\n"),
            (_, None) => format!("data: {piece}\r\n\r\n"),
        };
        let end = if is_closed && self == Self::OpenAi { "data: [DONE]\n\n" } else { "" };
        Reply::raw(200, pieces.iter().map(frame).collect::<String>() + end)
    }
}
