use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::vendors::{
    Delta, Fault, Message, Model, NoSlots, Talk, ToolSpec, Transport, Turn, Vendor,
};

const HALF: &str = "data: {\"choices\": [{\"delta\": {\"content\": \"Café\"}}]}\r\n\r\n";
const END: &str = "data: {\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}]}";

fn bytewise(text: &str) -> Body {
    let bytes = stream::iter(text.as_bytes().to_vec()).then(|byte| async move {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(vec![byte])
    });
    Body::from_stream(bytes)
}

/// It never ends.
fn stalling(text: String) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending()))
}

/// A model whose server gives `bodies` in turn, and has no further attempt.
async fn served(vendor: Vendor, bodies: Vec<Body>) -> Model {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut model = Model::described(vendor.name(), "m", Some(&url), None, Some("key")).unwrap();
    (model.retry.attempts, model.retry.base_delay) = (bodies.len() as u32, Duration::ZERO);
    let bodies = Arc::new(Mutex::new(bodies.into_iter()));
    let answer = move |_: String| std::future::ready(bodies.lock().unwrap().next().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    model
}

/// The turn, and the pieces that came before it, with `|` for a restart.
async fn ask(model: &Model, tools: &[ToolSpec]) -> (Result<Turn, Fault>, String) {
    let client = Transport::new(Arc::new(drop), CancellationToken::new()).client(model).unwrap();
    let messages = &[Message::User("Hi".into())];
    let talk = Talk { system: "", messages, tools, thinks: false, search: None, streams: true };
    let told = Mutex::new(String::new());
    let on_delta = |delta: Delta| match delta {
        Delta::Text(piece) | Delta::Thinking(piece) => told.lock().unwrap().push_str(piece),
        Delta::Restart => told.lock().unwrap().push('|'),
    };
    let answer = client.send_talk(&client.talk_request(&talk), &NoSlots, &on_delta).await;
    (answer.map(|(answer, ())| Turn::of(&answer)), told.into_inner().unwrap())
}

fn saying(text: &str) -> Result<Turn, Fault> {
    Ok(Turn { text: text.into(), ..Turn::default() })
}

#[tokio::test]
async fn a_reply_is_read_in_any_framing_and_wherever_its_bytes_are_split() {
    let line = |text, done| json!({"message": {"content": text}, "done": done});
    let cases = [
        (Vendor::Local, format!("\u{feff}: waiting\n\n{HALF}{END}")),
        (Vendor::Local, format!("\n {}", json!({"choices": [{"message": {"content": "Café"}}]}))),
        (Vendor::Ollama, format!("{}\n{}", line("Ca", false), line("fé", true))),
        (Vendor::Ollama, format!("{:#}", line("Café", true))),
    ];
    for (vendor, body) in cases {
        let model = served(vendor, vec![bytewise(&body)]).await;
        assert_eq!(ask(&model, &[]).await, (saying("Café"), "Café".into()), "{body}");
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_or_fails_starts_again() {
    let error = "data: {\"error\": {\"code\": 502}}\n\n";
    let bodies = ["", HALF, &format!("{HALF}data: {{\"cho"), &format!("{HALF}{error}")];
    let mut bodies = Vec::from(bodies.map(|body| Body::from(body.to_owned())));
    bodies.push(stalling(format!("{HALF}data: [DONE]\n\n")));
    let model = served(Vendor::Local, bodies).await;
    assert_eq!(ask(&model, &[]).await, (saying("Café"), "Café|Café|Café|Café".into()));
}

#[tokio::test]
async fn a_stream_is_bounded_in_its_silences_and_its_size() {
    let mut model = served(Vendor::Local, vec![stalling(HALF.into())]).await;
    model.timeout = Some(Duration::from_millis(200));
    let reason = "no reply within 200ms (`request_timeout`)";
    assert_eq!(ask(&model, &[]).await.0, Err(Fault::Exhausted(reason.into())));

    let endless = stream::repeat(Ok::<_, Infallible>("x".repeat(1 << 20)));
    let model = served(Vendor::Ollama, vec![Body::from_stream(endless)]).await;
    let reason = "the reply is larger than 32 MiB";
    assert_eq!(ask(&model, &[]).await.0, Err(Fault::Rejected(reason.into())));
}

#[tokio::test]
async fn the_fake_calls_output_if_it_can_and_otherwise_talks() {
    let model = Model::sample(Vendor::Fake, None);
    let (turn, told) = ask(&model, &[]).await;
    assert!(told.starts_with("fake reply ") && turn == saying(&told));
    let parameters = json!({
        "type": "object",
        "properties": {"n": {"enum": [1, 2, 3], "not": {"enum": [1, 3]}}},
        "required": ["n"],
    });
    let output = ToolSpec { name: "output".into(), description: String::new(), parameters };
    let call = ask(&model, &[output]).await.0.unwrap().calls.remove(0);
    assert_eq!([call.name, call.arguments], ["output", r#"{"n":2}"#]);
}
