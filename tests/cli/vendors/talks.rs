//! Conversations with tools: streamed in `agac chat`, and whole in an agent action.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::turns::{PAGE, Turn};
use super::wire::{ALL, Ending, KEY, Vendor, Wire, named};
use crate::support::{Mock, Output, Project, Reply, Request};

const PROTOCOLS: [&str; 4] = ["openai", "anthropic", "gemini", "ollama"];

/// Each vendor that takes tools, under one of its names.
fn vendors() -> impl Iterator<Item = &'static Vendor> {
    let others = ALL.iter().filter(|it| !["cohere", "google", "ollama_local"].contains(&it.name));
    others.inspect(|vendor| println!("{}", vendor.name))
}

fn calling() -> Turn {
    let calls = vec![("think", json!({"thought": "Café"})), ("read", json!({"path": "absent"}))];
    Turn { text: "Let me see.", calls, cites: false }
}

fn answering() -> Turn {
    Turn { text: "In the bakery.", ..Turn::default() }
}

fn serving(replies: impl IntoIterator<Item = Reply>) -> Mock {
    let mut replies = Vec::from_iter(replies).into_iter();
    Mock::new(move |_| replies.next().unwrap_or_else(|| Reply::error(400, "unscripted")))
}

impl Vendor {
    fn streamed(&self, turn: &Turn) -> Reply {
        self.wire.stream(&self.pieces(&self.whole(turn)), true)
    }

    /// A project with one agent action, and a home of its own.
    fn agent(&self, mock: &Mock, keys: &str) -> (Project, TempDir) {
        let (home, action) = (TempDir::new().unwrap(), format!("kind: agent, agent: {{{keys}}}"));
        (self.project(mock, 1, &action).env("AGAC_HOME", home.path().to_str().unwrap()), home)
    }
}

struct Chat {
    project: Project,
    _home: TempDir,
}

impl Chat {
    fn new(models: &[(Vendor, &Mock)]) -> Self {
        let home = TempDir::new().unwrap();
        let project = super::project(1, "").env("AGAC_HOME", home.path().to_str().unwrap());
        let project = project.env("AGAC_AGENT_ENABLED", "true").env("MY_KEY", KEY);
        for (Vendor { name, .. }, mock) in models {
            let (id, url) = (name.replace('_', "-"), mock.url());
            let command = format!(
                "assistant model add {id} --provider {name} --model test-model --base-url {url} \
                 --key-variable MY_KEY --input-price 1000 --output-price 10000 --thinking"
            );
            project.agac(&Vec::from_iter(command.split_whitespace())).exits(0);
        }
        Self { project, _home: home }
    }

    fn ask(&self, vendor: &Vendor) -> Output {
        let id = vendor.name.replace('_', "-");
        self.project.agac(&["chat", "--session", "s", "--model", &id, "-p", "Where is rye?"])
    }
}

/// The messages of a request that follow the user's first, with no marks for the cache.
fn exchange(request: &Request) -> Vec<Value> {
    let messages = request.body.get("messages").unwrap_or(&request.body["contents"]);
    let messages = messages.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    let messages: Vec<Value> = serde_json::from_str(&messages).unwrap();
    messages.into_iter().skip_while(|it| it["role"] != "user").skip(1).collect()
}

/// Checks that [`calling`] went back as it came, with a result for each call.
fn assert_replayed(vendor: &Vendor, request: &Request) {
    let (whole, sent) = (vendor.whole(&calling()), exchange(request));
    let is_error = |text: &Value| text.as_str().is_some_and(|it| it.contains("absent"));
    let is_marked = |text: &Value| is_error(text) && text.as_str().unwrap().starts_with("Error: ");
    match vendor.wire {
        Wire::OpenAi | Wire::Cohere => {
            let mut message = whole["choices"][0]["message"].clone();
            message.as_object_mut().unwrap().remove("reasoning");
            if message["content"].is_string() {
                message["content"] = json!("Let me see.");
            }
            let noted = json!({"role": "tool", "tool_call_id": "id_think", "content": "Noted."});
            assert_eq!(sent[..2], [message, noted]);
            assert!(sent[2]["tool_call_id"] == "id_read" && is_marked(&sent[2]["content"]));
        }
        Wire::Anthropic => {
            assert_eq!(sent[0], json!({"role": "assistant", "content": whole["content"]}));
            let [noted, failed] = &sent[1]["content"].as_array().unwrap()[..] else { panic!() };
            assert_eq!(
                *noted,
                json!({"type": "tool_result", "tool_use_id": "id_think", "content": "Noted."})
            );
            assert!(failed["is_error"] == true && is_error(&failed["content"]));
        }
        Wire::Gemini => {
            assert_eq!(sent[0], whole["candidates"][0]["content"]);
            let [noted, failed] = [0, 1].map(|at| &sent[1]["parts"][at]["functionResponse"]);
            assert_eq!(
                *noted,
                json!({"id": "id_think", "name": "think", "response": {"output": "Noted."}})
            );
            assert!(failed["id"] == "id_read" && is_error(&failed["response"]["error"]));
        }
        Wire::Ollama => {
            let noted = json!({"role": "tool", "tool_name": "think", "content": "Noted."});
            assert_eq!(sent[..2], [whole["message"].clone(), noted]);
            assert!(sent[2]["tool_name"] == "read" && is_marked(&sent[2]["content"]));
        }
    }
}

#[test]
fn a_chat_streams_calls_tools_and_is_charged_alike_on_every_vendor() {
    for vendor in vendors().filter(|vendor| vendor.name != "gateway") {
        let turns = [calling(), answering()];
        let mock = serving(turns.iter().map(|turn| vendor.streamed(turn)));
        let output = Chat::new(&[(*vendor, &mock)]).ask(vendor).exits(0);
        assert_eq!(output.says("Cost so far: $0.60").stdout, "In the bakery.\n");
        let requests = mock.take();
        for (at, (request, turn)) in requests.iter().zip(&turns).enumerate() {
            let path = vendor.path.replace(":generateContent", ":streamGenerateContent?alt=sse");
            assert_eq!(request.uri.to_string(), path);
            assert!(vendor.wire == Wire::Gemini || request.body["stream"] == true);
            assert!(request.headers[vendor.key_header].to_str().unwrap().ends_with(KEY));
            vendor.record(
                &format!("stream-{at}"),
                request,
                &vendor.pieces(&vendor.whole(turn)).into(),
            );
        }
        assert_replayed(vendor, &requests[1]);
        let body = &requests[1].body;
        let must_ask = ["openai", "azure", "local", "llamafile"].contains(&vendor.name);
        assert_eq!(body["stream_options"]["include_usage"] == true, must_ask);
        if vendor.wire == Wire::Anthropic {
            let marks = [&body["system"][0], &body["messages"][2]["content"][1]];
            assert!(marks.iter().all(|block| block["cache_control"]["type"] == "ephemeral"));
            assert_eq!(body.to_string().matches("\"cache_control\"").count(), 2);
        }
    }
}

fn output() -> Turn {
    Turn { text: "Done.", calls: vec![("output", json!({"aisle": "bakery"}))], cites: false }
}

#[test]
fn an_agent_action_calls_tools_on_every_vendor() {
    for vendor in vendors() {
        let replies = [calling(), output()].map(|turn| vendor.whole(&turn));
        let mock = serving(replies.iter().map(|reply| Reply::raw(200, reply)));
        let (project, _home) = vendor.agent(&mock, "tools: [think, read]");
        project.run(&[]).exits(0);
        assert_eq!(project.column("sort", "/content/sort/aisle"), json!(["bakery"]));
        let requests = mock.take();
        for (at, (request, reply)) in requests.iter().zip(&replies).enumerate() {
            assert!(request.uri == vendor.path && request.body["stream"] != true);
            vendor.record(&format!("tools-{at}"), request, reply);
        }
        assert_replayed(vendor, &requests[1]);
    }
}

#[test]
fn a_chat_may_change_vendor_and_no_signature_goes_to_another() {
    let vendors = ["anthropic", "gemini", "openrouter", "mistral", "ollama"].map(named);
    let mocks = vendors
        .map(|it| serving([calling(), answering(), answering()].map(|turn| it.streamed(&turn))));
    let chat = Chat::new(&Vec::from_iter(vendors.into_iter().zip(&mocks)));
    vendors.iter().for_each(|vendor| drop(chat.ask(vendor).exits(0)));
    for (at, (vendor, mock)) in vendors.iter().zip(&mocks).enumerate() {
        chat.ask(vendor).exits(0);
        let request = mock.take().pop().unwrap();
        vendor.record("mixed", &request, &vendor.pieces(&vendor.whole(&answering())).into());
        let sent = json!(exchange(&request)).to_string();
        let signs =
            ["\"thinking\",\"thinking\":\"Hm.\"", "c2ln", "reasoning_details", "\"thinking\":["];
        for (whose, sign) in signs.into_iter().enumerate() {
            assert_eq!(sent.contains(sign), whose == at, "{} {sign} {sent}", vendor.name);
        }
        assert_eq!(sent.matches("Noted.").count(), vendors.len());
        assert!([0, 2].contains(&sent.matches("id_think").count()), "{sent}");
    }
}

#[test]
fn a_stream_that_breaks_off_is_asked_for_again_and_may_be_answered_whole() {
    for vendor in PROTOCOLS.map(named) {
        let pieces = vendor.pieces(&vendor.whole(&calling()));
        let half = vendor.wire.stream(&pieces[..pieces.len() - 2], false);
        let mock = serving([half, Reply::raw(200, vendor.whole(&answering()))]);
        let output = Chat::new(&[(vendor, &mock)]).ask(&vendor).exits(0);
        assert_eq!(output.stdout, "In the bakery.\n");
        let [first, second] = mock.take().try_into().unwrap();
        assert_eq!(first.raw, second.raw);
    }
}

#[test]
fn a_stream_that_fails_is_cut_off_or_is_refused_is_no_answer() {
    for vendor in PROTOCOLS.map(named) {
        let stream = |ending| vendor.pieces(&vendor.wire.body("In the", ending));
        let mut failing = stream(Ending::Complete)[..2].to_vec();
        let error =
            json!({"code": 400, "type": "invalid_request_error", "message": format!("bad {KEY}")});
        failing.push(json!({"type": "error", "error": error}));
        let streams = [stream(Ending::CutOff), stream(Ending::Refused), failing];
        let mock = serving(streams.map(|pieces| vendor.wire.stream(&pieces, true)));
        let chat = Chat::new(&[(vendor, &mock)]);
        for said in ["cut off", "refused", "HTTP 400: bad [key]"] {
            chat.ask(&vendor).exits(1).says(said);
        }
    }
}

#[test]
fn a_chat_follows_no_redirect() {
    for vendor in PROTOCOLS.map(named) {
        let elsewhere = serving([]);
        let mock = serving([Reply::raw(307, "").header("location", &elsewhere.url())]);
        Chat::new(&[(vendor, &mock)]).ask(&vendor).exits(1).says("redirects are not followed");
        assert!(elsewhere.take().is_empty());
    }
}

#[test]
fn each_vendor_is_asked_for_its_own_search() {
    let place = json!({"city": "Oslo", "type": "approximate"});
    let every = "max_uses: 2, blocked_domains: [a.example], user_location: {city: Oslo}";
    #[rustfmt::skip]
    let cases = [
        ("anthropic", every, "/tools/1", json!({
            "type": "web_search_20250305", "name": "web_search",
            "max_uses": 2, "blocked_domains": ["a.example"], "user_location": place,
        })),
        ("openrouter", every, "/tools/1", json!({
            "type": "openrouter:web_search",
            "parameters": {"max_uses": 2, "excluded_domains": ["a.example"], "user_location": place},
        })),
        ("openai", "user_location: {city: Oslo}", "/web_search_options/user_location",
            json!({"type": "approximate", "approximate": {"city": "Oslo"}})),
        ("gemini", "", "/tools/1", json!({"googleSearch": {}})),
        ("zai", "", "/tools/1/web_search", json!({"enable": true, "search_result": true})),
    ];
    for (name, options, pointer, expected) in cases {
        let vendor = named(name);
        let reply = vendor.whole(&Turn { cites: true, ..output() });
        let mock = serving([Reply::raw(200, &reply)]);
        let keys = format!("tools: [], web_search: {{enabled: true, {options}}}");
        let (project, _home) = vendor.agent(&mock, &keys);
        project.run(&[]).exits(0);
        let request = mock.take().remove(0);
        assert_eq!(request.body.pointer(pointer), Some(&expected), "{name}");
        vendor.record("search", &request, &reply);

        let mock = serving([vendor.streamed(&Turn { cites: true, ..answering() })]);
        Chat::new(&[(vendor, &mock)]).ask(&vendor).exits(0).says(&format!("source: {PAGE}"));
    }
}

#[test]
fn a_turn_that_anthropic_pauses_goes_back_with_its_search() {
    let vendor = named("anthropic");
    let mut paused = vendor.whole(&Turn { cites: true, ..answering() });
    paused["stop_reason"] = json!("pause_turn");
    let pieces = vendor.pieces(&paused);
    let mock = serving([vendor.wire.stream(&pieces, true), vendor.streamed(&answering())]);
    let chat = Chat::new(&[(vendor, &mock)]);
    chat.project.agac(&["assistant", "config", "search", "on"]).exits(0);
    chat.ask(&vendor).exits(0);
    let request = mock.take().remove(1);
    assert_eq!(exchange(&request), [json!({"role": "assistant", "content": paused["content"]})]);
    vendor.record("paused", &request, &pieces.into());
}

#[test]
fn what_a_vendor_lacks_is_refused_before_any_call() {
    let search = |options| format!("web_search: {{enabled: true, {options}}}");
    let cases = [
        ("cohere", String::new(), "cannot give tools to a model of `cohere`"),
        ("groq", search(""), "`groq` has no web search"),
        (
            "gemini",
            search("max_uses: 1, allowed_domains: [a]"),
            "take `max_uses`, `allowed_domains`",
        ),
        ("anthropic", search("allowed_domains: [a], blocked_domains: [b]"), "but not both"),
    ];
    for (name, keys, said) in cases {
        let mock = serving([]);
        let (project, _home) = named(name).agent(&mock, &keys);
        project.run(&[]).exits(1).says(said);
        assert!(mock.take().is_empty());
    }
}
