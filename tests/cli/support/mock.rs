use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Response, Uri};
use serde_json::{Value, json};

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub raw: Bytes,
    /// Null when the body is not JSON.
    pub body: Value,
}

impl Request {
    /// The text of all chat messages.
    pub(crate) fn text(&self) -> String {
        let messages = self.body["messages"].as_array().into_iter().flatten();
        let parts: Vec<_> = messages.filter_map(|message| message["content"].as_str()).collect();
        parts.join("\n")
    }

    pub(crate) fn has(&self, text: &str) -> bool {
        self.text().contains(text)
    }
}

const BREAK: &str = r#"{"choices": [{"mess"#;

pub(crate) struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
    delay: Duration,
}

impl Reply {
    pub(crate) fn raw(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string(), delay: Duration::ZERO }
    }

    /// A chat completion of 100 tokens in and 20 out.
    pub(crate) fn finished(text: &str, finish_reason: &str) -> Self {
        let message = json!({"role": "assistant", "content": text});
        Self::raw(
            200,
            json!({
                "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 20},
            }),
        )
    }

    pub(crate) fn text(text: &str) -> Self {
        Self::finished(text, "stop")
    }

    pub(crate) fn json(value: Value) -> Self {
        Self::text(&value.to_string())
    }

    pub(crate) fn error(status: u16, kind: &str) -> Self {
        let error = json!({"message": format!("scripted {kind}"), "type": kind, "code": kind});
        Self::raw(status, json!({ "error": error }))
    }

    /// The connection breaks in the middle of the body.
    pub(crate) fn dropped() -> Self {
        Self::raw(200, BREAK)
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }
}

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

struct Shared {
    script: Mutex<Script>,
    seen: Mutex<Vec<Request>>,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

/// A server on loopback that answers every request from a script.
pub(crate) struct Mock {
    port: u16,
    shared: Arc<Shared>,
    _runtime: tokio::runtime::Runtime,
}

impl Mock {
    pub(crate) fn new(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let shared = Arc::new(Shared {
            script: Mutex::new(Box::new(script)),
            seen: Mutex::default(),
            in_flight: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        });
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let router = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(listener, router.with_state(shared.clone())).into_future());
        Self { port, shared, _runtime: runtime }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn script(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        *self.shared.script.lock().unwrap() = Box::new(script);
    }

    /// The requests since the last call of this method.
    pub(crate) fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.seen.lock().unwrap())
    }

    /// Blocks until `count` requests have arrived since the last `take`.
    pub(crate) fn wait_for(&self, count: usize) {
        for _ in 0..6000 {
            if self.shared.seen.lock().unwrap().len() >= count {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("fewer than {count} requests arrived");
    }

    /// The most requests that were ever open at once.
    pub(crate) fn peak(&self) -> usize {
        self.shared.peak.load(SeqCst)
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    raw: Bytes,
) -> Response<Body> {
    let body = serde_json::from_slice(&raw).unwrap_or(Value::Null);
    let request = Request { method, uri, headers, raw, body };
    let reply = shared.script.lock().unwrap()(&request);
    shared.seen.lock().unwrap().push(request);
    shared.peak.fetch_max(shared.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
    tokio::time::sleep(reply.delay).await;
    shared.in_flight.fetch_sub(1, SeqCst);
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let body = match reply.body.as_str() {
        BREAK => Body::from_stream(futures::stream::iter([Ok(BREAK), Err("dropped")])),
        _ => reply.body.into(),
    };
    response.header("content-type", "application/json").body(body).unwrap()
}
