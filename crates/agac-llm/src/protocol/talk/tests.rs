use std::sync::{Arc, Mutex};

use super::*;
use crate::http::VendorResponse;
use crate::protocol::RequestScope;
use crate::server::VendorServer;
use crate::{ChatMessage, ReplyDelta, ToolResult, Vendor, WebSearch};

fn remote(vendor: Vendor, name: &str) -> HostedModel {
    let model =
        Model { base_url: Some("http://127.0.0.1:1".into()), ..Model::with_defaults(vendor, name) };
    let service = vendor.service().unwrap();
    let server = VendorServer::resolve_without_credentials(&model, service, |_| None).unwrap();
    HostedModel::new(Arc::new(model), service, Arc::new(server), Arc::default())
}

/// The turn that a stream makes, and the thinking and the text that were passed on.
fn assemble_stream(
    remote: &HostedModel,
    pieces: &[Value],
) -> Result<(ModelTurn, [String; 2]), AttemptError> {
    let response = &VendorResponse::new(200, Vec::new());
    let (exchange, told) =
        (ResponseParser { remote, response, scope: RequestScope::Call }, Mutex::default());
    let on_delta = |delta: ReplyDelta| {
        let told: &mut [String; 2] = &mut told.lock().unwrap();
        match delta {
            ReplyDelta::Thinking(piece) => told[0] += piece,
            ReplyDelta::Text(piece) => told[1] += piece,
            ReplyDelta::Restart => unreachable!(),
        }
    };
    let mut draft = StreamAssembler::new(&exchange, &on_delta);
    for piece in pieces {
        let _ = draft.add_chunk(piece)?;
    }
    let (_, turn) = parse_turn(&exchange, "request", draft.into_reply()?)?;
    Ok((turn, told.into_inner().unwrap()))
}

fn deltas(deltas: impl IntoIterator<Item = Value>, finish: &str) -> Vec<Value> {
    let pieces = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    pieces.chain([json!({"choices": [{"finish_reason": finish}]})]).collect()
}

fn chat_request(messages: &[ChatMessage]) -> ChatRequest<'_> {
    ChatRequest {
        system: "",
        messages,
        tools: &[],
        is_thinking_enabled: false,
        search: None,
        is_streaming: false,
    }
}

fn sent_body(remote: &HostedModel, talk: ChatRequest) -> Value {
    serde_json::from_str(&request_body(remote, &talk)).unwrap()
}

fn user(text: &str) -> ChatMessage {
    ChatMessage::User(text.into())
}

#[test]
fn calls_are_told_apart_however_a_server_numbers_them() {
    let piece = |index: Value, id: &str, name: &str, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let (zero, one, none) = (|| json!(0), || json!(1), || Value::Null);
    #[rustfmt::skip]
    let streams = [
        vec![piece(zero(), "x", "a", "{\"n\""), piece(one(), "y", "b", ""), piece(zero(), "", "", ":1}")],
        vec![piece(zero(), "x", "a", "{\"n\":1}"), piece(zero(), "y", "b", "{}")],
        vec![piece(zero(), "x", "a", "{\"n\":1}"), piece(one(), "x", "b", "{}")],
        vec![piece(none(), "", "a", "{\"n\""), piece(none(), "", "a", ":1}"), piece(none(), "", "b", "")],
    ];
    for stream in streams {
        let (turn, _) =
            assemble_stream(&remote(Vendor::Local, "m"), &deltas(stream, "tool_calls")).unwrap();
        let [a, b] = &turn.calls[..] else { panic!("{turn:?}") };
        assert_eq!([&a.name, &a.arguments, &b.name, &b.arguments], ["a", "{\"n\":1}", "b", "{}"]);
        assert!(a.id != b.id && !a.id.is_empty() && !b.id.is_empty());
    }
}

#[test]
fn a_call_that_is_cut_off_is_dropped() {
    let call = json!({"tool_calls": [{"id": "x", "function": {"name": "a", "arguments": "{\"n"}}]});
    let stream = deltas([json!({"content": "So"}), call], "length");
    let (turn, _) = assemble_stream(&remote(Vendor::Local, "m"), &stream).unwrap();
    assert_eq!(turn, ModelTurn { text: "So".into(), ..ModelTurn::default() });
}

#[test]
fn thinking_in_tags_is_not_text_wherever_the_pieces_end() {
    for (written, thinking, text) in [
        ("\n<think>1 < 2 é</think>\n\nSo <think>.", "1 < 2 é", "So <think>."),
        ("<thin", "", "<thin"),
        ("<think>never ends</", "never ends</", ""),
    ] {
        let letters: Vec<_> = written.chars().collect();
        for size in 1..=letters.len() {
            let pieces = letters.chunks(size).map(|it| json!({"content": String::from_iter(it)}));
            let (turn, told) =
                assemble_stream(&remote(Vendor::Local, "m"), &deltas(pieces, "stop")).unwrap();
            assert_eq!(told, [thinking, text]);
            assert_eq!([turn.thinking, turn.text], [thinking, text]);
        }
    }
}

#[test]
fn a_reply_of_the_wrong_shape_is_no_panic() {
    let keys = "choices delta message content tool_calls function arguments index type thinking \
                reasoning_details candidates parts text functionCall content_block citation usage \
                done finish_reason finishReason stop_reason partial_json";
    let words = "stop STOP end_turn text thinking tool_use reasoning.text message_start \
                 message_delta message_stop content_block_start content_block_delta";
    fn junk(random: &mut fastrand::Rng, lists: &[Vec<&str>; 2], depth: u8) -> Value {
        match random.u8(..if depth == 0 { 3 } else { 9 }) {
            0 => json!(0),
            1 => json!(true),
            2 => json!(random.choice(&lists[1])),
            3 | 4 => json!([junk(random, lists, depth - 1)]),
            _ => (0..6)
                .map(|_| (*random.choice(&lists[0]).unwrap(), junk(random, lists, depth - 1)))
                .collect(),
        }
    }
    let lists = [keys, words].map(|list| list.split_whitespace().collect());
    let mut random = fastrand::Rng::with_seed(1);
    for vendor in [Vendor::Local, Vendor::Anthropic, Vendor::Gemini, Vendor::Ollama] {
        let (remote, response) = (&remote(vendor, "m"), &VendorResponse::new(200, Vec::new()));
        for _ in 0..100 {
            let pieces = [(); 6].map(|()| junk(&mut random, &lists, 4));
            let _ = assemble_stream(remote, &pieces);
            for whole in pieces {
                let _ = parse_turn(
                    &ResponseParser { remote, response, scope: RequestScope::Call },
                    "",
                    whole,
                );
            }
        }
    }
}

#[test]
fn a_ragged_history_of_another_model_is_made_fit_for_each_vendor() {
    let (id, name) = ("functions.read:0".to_owned(), "read".to_owned());
    let call = ToolCall { id: id.clone(), name: name.clone(), arguments: "{oops".into() };
    let native = json!({"author": "anthropic/other", "reply": [{"type": "thinking"}]});
    let messages = [
        user("One"),
        ChatMessage::Model(ModelTurn::default()),
        user("Two"),
        ChatMessage::Model(ModelTurn {
            text: "\n".into(),
            calls: vec![call],
            native,
            ..ModelTurn::default()
        }),
        ChatMessage::ToolResults(vec![ToolResult {
            id,
            name,
            text: String::new(),
            is_error: true,
        }]),
        user("Three"),
    ];
    let to = |vendor| sent_body(&remote(vendor, "m"), chat_request(&messages));
    assert_eq!(
        to(Vendor::Mistral)["messages"],
        json!([
            {"role": "user", "content": "One\n\nTwo"},
            {"role": "assistant", "tool_calls": [
                {"id": "call00001", "type": "function", "function": {"name": "read", "arguments": "{}"}},
            ]},
            {"role": "tool", "tool_call_id": "call00001", "content": "Error: (no output)"},
            {"role": "assistant", "content": "(interrupted)"},
            {"role": "user", "content": "Three"},
        ])
    );
    assert_eq!(
        to(Vendor::Anthropic)["messages"],
        json!([
            {"role": "user", "content": [{"type": "text", "text": "One\n\nTwo"}]},
            {"role": "assistant", "content": [
                {"type": "tool_use", "id": "call00001", "name": "read", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "call00001", "content": "(no output)", "is_error": true},
                {"type": "text", "text": "Three"},
            ]},
        ])
    );
    assert_eq!(
        to(Vendor::Gemini)["contents"],
        json!([
            {"role": "user", "parts": [{"text": "One\n\nTwo"}]},
            {"role": "model", "parts": [{
                "functionCall": {"name": "read", "args": {}},
                "thoughtSignature": "skip_thought_signature_validator",
            }]},
            {"role": "user", "parts": [
                {"functionResponse": {"name": "read", "response": {"error": "(no output)"}}},
            ]},
            {"role": "user", "parts": [{"text": "Three"}]},
        ])
    );
}

#[test]
fn a_paused_search_goes_back_unless_the_user_broke_into_it() {
    let claude = remote(Vendor::Anthropic, "m");
    let said = json!({"type": "text", "text": "Looking."});
    let asked = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    let whole = json!({"content": [said, asked], "stop_reason": "pause_turn"});
    let start = json!({"type": "message_start", "message": whole});
    let (turn, _) = assemble_stream(&claude, &[start, json!({"type": "message_stop"})]).unwrap();
    assert!(turn.is_paused);
    let messages = [user("One"), ChatMessage::Model(turn), user("Two")];
    let search = Some(&WebSearch { enabled: true, ..WebSearch::default() });
    let blocks = |messages, search| {
        sent_body(&claude, ChatRequest { search, ..chat_request(messages) })["messages"][1]["content"].take()
    };
    assert_eq!(blocks(&messages[..2], search), json!([said, asked]));
    assert_eq!(blocks(&messages, search), json!([said]));
    assert_eq!(blocks(&messages[..2], None), json!([said]));
}

#[test]
fn each_model_is_asked_to_think_in_its_own_way() {
    use Vendor::*;
    let tools = &[ToolSpec { name: "a".into(), description: "A.".into(), parameters: json!({}) }];
    #[rustfmt::skip]
    let cases = [
        (Anthropic, "claude-haiku-4-5", "/thinking", json!({"type": "enabled", "budget_tokens": 8192})),
        (Anthropic, "claude-opus-4-7", "/thinking/type", json!("adaptive")),
        (OpenAi, "o3", "/reasoning_effort", json!("medium")),
        (OpenAi, "gpt-5.6-luna", "/reasoning_effort", json!("none")),
        (OpenAi, "gpt-4o", "/reasoning_effort", Value::Null),
        (OpenRouter, "m", "/reasoning", json!({"enabled": true})),
        (Zai, "m", "/thinking/type", json!("enabled")),
        (Gemini, "m", "/generationConfig/thinkingConfig", json!({"includeThoughts": true})),
        (Ollama, "m", "/think", json!(true)),
    ];
    for (vendor, name, pointer, expected) in cases {
        let body = sent_body(
            &remote(vendor, name),
            ChatRequest { is_thinking_enabled: true, tools, ..chat_request(&[user("Hi")]) },
        );
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), &expected, "{name}");
    }
}
