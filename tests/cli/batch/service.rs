//! A batch service on loopback that speaks each vendor's protocol.
//!
//! It files a record under the aisle that is its own text, so a mismatched answer shows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::{Mock, Reply, Request};

/// What the service does with one request of a batch.
#[derive(Clone)]
pub(crate) enum Fate {
    Answer,
    Text(&'static str),
    /// A status and an error type.
    Error(u16, &'static str),
    Expired,
    Cancelled,
    Missing,
}

pub(crate) struct Batch {
    /// The id and body of each request.
    pub requests: Vec<(String, Value)>,
    pub bytes: usize,
    /// The request that created it.
    pub creation: Value,
    /// In OpenAI's words.
    pub status: &'static str,
    pub error: Option<&'static str>,
    pub fates: Vec<Fate>,
    created_at: jiff::Timestamp,
}

/// Sees each request with the reply that it would get, after the service has acted on it.
type After = Box<dyn FnMut(&Request, &str) -> Option<Reply> + Send>;
type Before = Box<dyn FnMut(&Request) -> Option<Reply> + Send>;

pub(crate) struct State {
    vendor: &'static str,
    uploads: HashMap<String, String>,
    pub batches: Vec<Batch>,
    /// The status and the error code that new batches get.
    pub starts_as: (&'static str, Option<&'static str>),
    pub fate: Box<dyn FnMut(&str) -> Fate + Send>,
    /// May answer in place of the service.
    pub before: Before,
    pub after: After,
}

pub(crate) struct Service {
    pub mock: Mock,
    state: Arc<Mutex<State>>,
}

impl Service {
    pub(crate) fn new(vendor: &'static str) -> Self {
        let state = Arc::new(Mutex::new(State {
            vendor,
            uploads: HashMap::new(),
            batches: Vec::new(),
            starts_as: ("completed", None),
            fate: Box::new(|_| Fate::Answer),
            before: Box::new(|_| None),
            after: Box::new(|_, _| None),
        }));
        let shared = state.clone();
        let mock = Mock::new(move |request| {
            let mut state = shared.lock().unwrap();
            (state.before)(request).unwrap_or_else(|| match state.route(request) {
                Some(body) => (state.after)(request, &body).unwrap_or(Reply::raw(200, body)),
                None => Reply::error(404, "not_found"),
            })
        });
        Self { mock, state }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The records in each batch so far.
    pub(crate) fn sent(&self) -> Value {
        let records = |batch: &Batch| {
            let mut records: Vec<_> = batch.requests.iter().map(|it| record(&it.1)).collect();
            records.sort();
            records.join(" ")
        };
        self.state().batches.iter().map(records).collect()
    }

    pub(crate) fn finish(&self) {
        let mut state = self.state();
        state.starts_as = ("completed", None);
        state.batches.iter_mut().for_each(|batch| batch.status = "completed");
    }
}

/// The word between angle brackets in the prompt.
fn record(body: &Value) -> String {
    let text = body.to_string();
    text.split_once("<<").unwrap().1.split_once(">>").unwrap().0.to_owned()
}

pub(crate) fn creates(request: &Request) -> bool {
    let path = request.uri.path();
    request.method == "POST"
        && ["/batches", "/jobs", ":batchGenerateContent"].iter().any(|end| path.ends_with(end))
}

impl State {
    fn route(&mut self, request: &Request) -> Option<String> {
        let (base, jobs) = match self.vendor {
            "groq" | "azure" => ("/openai/v1", "/batches"),
            "mistral" => ("/v1", "/batch/jobs"),
            "anthropic" => ("/v1", "/messages/batches"),
            "gemini" => ("/v1beta", "/batches"),
            _ => ("/v1", "/batches"),
        };
        let (path, is_post) = (request.uri.path().strip_prefix(base)?, request.method == "POST");
        let creation =
            if self.vendor == "gemini" { "/models/test-model:batchGenerateContent" } else { jobs };
        if path == "/chat/completions" {
            let reply = json!({"aisle": record(&request.body)}).to_string();
            return Some(self.completion(&reply).to_string());
        } else if is_post && path == "/files" {
            let form = String::from_utf8(request.raw.to_vec()).unwrap();
            assert!(
                form.contains("name=\"purpose\"\r\n\r\nbatch\r\n") && form.contains(".jsonl\"")
            );
            let file = form.lines().filter(|line| line.starts_with('{'));
            let id = format!("file-{}", self.uploads.len());
            self.uploads.insert(id.clone(), file.flat_map(|line| [line, "\n"]).collect());
            return Some(json!({"id": id, "status": "processed"}).to_string());
        } else if is_post && path == creation {
            self.create(request);
            return Some(self.job(self.batches.len() - 1).to_string());
        } else if path == jobs {
            let all: Vec<_> = (0..self.batches.len()).rev().map(|index| self.job(index)).collect();
            let key = if self.vendor == "gemini" { "operations" } else { "data" };
            return Some(json!({key: all, "total": all.len(), "has_more": false}).to_string());
        }
        let (index, rest) = match path.strip_prefix("/files/") {
            Some(file) => file.split_once('-')?,
            None => {
                let job = path.strip_prefix(jobs)?.strip_prefix("/b")?;
                job.split_at(job.find(['/', ':']).unwrap_or(job.len()))
            }
        };
        let index = index.parse().ok().filter(|index| *index < self.batches.len())?;
        let lines = |keep: fn(&Fate) -> bool| -> String {
            self.results(index, keep).iter().map(|line| format!("{line}\n")).collect()
        };
        Some(match rest {
            "" => self.job(index).to_string(),
            "/results" => lines(|_| true),
            "output/content" => lines(succeeds),
            "errors/content" => lines(|fate| !succeeds(fate)),
            "/cancel" | ":cancel" if is_post => {
                let batch = &mut self.batches[index];
                batch.status = "cancelled";
                batch.fates[1..].fill(Fate::Cancelled);
                self.job(index).to_string()
            }
            _ => return None,
        })
    }

    pub(crate) fn create(&mut self, request: &Request) {
        let creation = request.body.clone();
        let file = creation["input_file_id"].as_str().or(creation["input_files"][0].as_str());
        let file = file.map(|id| &self.uploads[id]);
        let (list, id, body) = match (file, self.vendor) {
            (Some(file), _) => {
                let lines = file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
                (lines.collect(), "/custom_id", "body")
            }
            (_, "gemini") => {
                let list = &creation["batch"]["inputConfig"]["requests"]["requests"];
                (list.clone(), "/metadata/key", "request")
            }
            _ => (creation["requests"].clone(), "/custom_id", "params"),
        };
        let requests = list
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (it.pointer(id).unwrap().as_str().unwrap().to_owned(), it[body].clone()));
        let requests: Vec<_> = requests.collect();
        let is_valid = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        assert!(requests.iter().all(|(id, _)| id.len() <= 64 && id.chars().all(is_valid)));
        let (status, error) = self.starts_as;
        let fate =
            |it: &(_, _)| if error.is_some() { Fate::Missing } else { (self.fate)(&record(&it.1)) };
        let (bytes, fates) =
            (file.map_or(request.raw.len(), String::len), requests.iter().map(fate).collect());
        let created_at = jiff::Timestamp::now();
        self.batches.push(Batch { requests, bytes, creation, status, error, fates, created_at });
    }

    fn job(&self, index: usize) -> Value {
        let Batch { creation, status, error, fates, created_at, .. } = &self.batches[index];
        let (id, ended, total) = (format!("b{index}"), *status != "in_progress", fates.len());
        let good = fates.iter().filter(|fate| ended && succeeds(fate)).count();
        let bad = if ended { total - good } else { 0 };
        let output = (good > 0).then(|| format!("{index}-output"));
        let errors = self.results(index, |fate| !succeeds(fate));
        let errors = (ended && !errors.is_empty()).then(|| format!("{index}-errors"));
        let error = error.map(|code| json!({"code": code, "message": format!("scripted {code}")}));
        let word = |words: [&'static str; 5]| {
            let ours = ["in_progress", "completed", "expired", "cancelled", "failed"];
            words[ours.iter().position(|word| word == status).unwrap()]
        };
        match self.vendor {
            "anthropic" => json!({
                "id": id, "created_at": created_at.to_string(),
                "processing_status": if ended { "ended" } else { "in_progress" },
                "results_url": ended.then_some("http://127.0.0.1:1/results"),
                "request_counts": {"processing": total - good - bad, "succeeded": good, "errored": bad},
            }),
            "gemini" => json!({"name": format!("batches/{id}"), "error": error, "metadata": {
                "displayName": creation["batch"]["displayName"], "createTime": created_at.to_string(),
                "state": format!("BATCH_STATE_{}", word(["RUNNING", "SUCCEEDED", "EXPIRED", "CANCELLED", "FAILED"])),
                "batchStats": {"requestCount": total.to_string(), "successfulRequestCount": good.to_string(),
                               "failedRequestCount": bad.to_string()},
                "output": ended.then(|| json!({"inlinedResponses": {"inlinedResponses": self.results(index, |_| true)}})),
            }}),
            "mistral" => json!({
                "id": id, "created_at": created_at.as_second(), "metadata": creation["metadata"],
                "status": word(["RUNNING", "SUCCESS", "TIMEOUT_EXCEEDED", "CANCELLED", "FAILED"]),
                "input_files": creation["input_files"], "output_file": output, "error_file": errors,
                "total_requests": total, "succeeded_requests": good, "failed_requests": bad,
                "errors": Vec::from_iter(error),
            }),
            _ => json!({
                "id": id, "created_at": created_at.as_second(), "metadata": creation["metadata"],
                "status": status, "input_file_id": creation["input_file_id"],
                "output_file_id": output, "error_file_id": errors,
                "request_counts": {"total": total, "completed": good, "failed": bad},
                "errors": error.map(|error| json!({"data": [error]})),
            }),
        }
    }

    /// In reverse order.
    fn results(&self, index: usize, keep: fn(&Fate) -> bool) -> Vec<Value> {
        let batch = &self.batches[index];
        let kept = batch.requests.iter().zip(&batch.fates).rev().filter(|(_, fate)| keep(fate));
        kept.filter_map(|((id, body), fate)| self.result(id, &record(body), fate)).collect()
    }

    fn result(&self, id: &str, record: &str, fate: &Fate) -> Option<Value> {
        let reply = match fate {
            Fate::Text(text) => self.completion(text),
            _ => self.completion(&json!({"aisle": record}).to_string()),
        };
        let error = |kind: &str| json!({"type": kind, "message": format!("scripted {kind}")});
        let mut line = match (self.vendor, fate) {
            (_, Fate::Missing) | ("gemini" | "mistral", Fate::Expired) => return None,
            ("anthropic", Fate::Error(_, kind)) => {
                json!({"result": {"type": "errored", "error": {"type": "error", "error": error(kind)}}})
            }
            ("anthropic", Fate::Expired) => json!({"result": {"type": "expired"}}),
            ("anthropic", Fate::Cancelled) => json!({"result": {"type": "canceled"}}),
            ("anthropic", _) => json!({"result": {"type": "succeeded", "message": reply}}),
            ("gemini", Fate::Error(status, kind)) => {
                let code = if *status == 400 { 3 } else { 13 };
                json!({"error": {"code": code, "message": format!("scripted {kind}")}})
            }
            ("gemini", Fate::Cancelled) => json!({"error": {"code": 1}}),
            ("gemini", _) => json!({"response": reply}),
            (_, Fate::Error(status, kind)) => {
                json!({"response": {"status_code": status, "body": {"error": error(kind)}}, "error": null})
            }
            (_, Fate::Expired) => json!({"response": null, "error": {"code": "batch_expired"}}),
            (_, Fate::Cancelled) => json!({"response": null, "error": {"code": "batch_cancelled"}}),
            _ => json!({"response": {"status_code": 200, "body": reply}, "error": null}),
        };
        match self.vendor {
            "gemini" => line["metadata"] = json!({"key": id}),
            _ => line["custom_id"] = id.into(),
        }
        Some(line)
    }

    /// A reply of 100 tokens in and 20 out.
    fn completion(&self, text: &str) -> Value {
        match self.vendor {
            "anthropic" => json!({
                "type": "message", "content": [{"type": "text", "text": text}],
                "stop_reason": "end_turn", "usage": {"input_tokens": 100, "output_tokens": 20},
            }),
            "gemini" => json!({
                "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20},
            }),
            _ => json!({
                "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 20},
            }),
        }
    }
}

fn succeeds(fate: &Fate) -> bool {
    matches!(fate, Fate::Answer | Fate::Text(_))
}
