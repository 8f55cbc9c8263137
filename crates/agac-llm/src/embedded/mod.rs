//! A small model that runs in this process, on a thread of its own.

mod chat;
mod generator;
mod grammar;
mod hub;
mod prefixes;
mod source;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{OnceLock, mpsc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::generator::TextGenerator;
pub(super) use self::source::EmbeddedModelSource;
use super::call::{CallError, ModelAnswer, ModelQuery, RequestedFormat};
use super::model::{GenerationParams, Model};
use crate::notice::{Notice, NoticeSink};
use agac_base::environment::Environment;

#[derive(Serialize, Deserialize)]
struct EmbeddedRequest {
    model: String,
    system: String,
    user: String,
    /// What decoding is held to. `None` for plain text.
    schema: Option<Value>,
    params: GenerationParams,
    /// `None` when the likeliest token is always taken.
    seed: Option<u64>,
}

pub(super) fn request_body(model: &Model, question: &ModelQuery) -> String {
    let ModelQuery { prompt, context, format, .. } = *question;
    let (form, schema) = match format {
        RequestedFormat::Text => (None, None),
        RequestedFormat::Json(None) => {
            (Some("Reply in JSON.".to_owned()), Some(json!({"type": "object"})))
        }
        RequestedFormat::Json(Some(schema)) => (
            Some(grammar::describe_schema(schema.vendor_schema())),
            Some(grammar::tighten_schema(schema.json_schema())),
        ),
    };
    // A chat model answers the user's message, so that must not be empty.
    let (system, user) = match (form, context) {
        (form, "") => (form.unwrap_or_else(|| "You are a helpful assistant.".to_owned()), prompt),
        (Some(form), _) => (format!("{prompt}\n\n{form}"), context),
        (None, _) => (prompt.to_owned(), context),
    };
    let body = EmbeddedRequest {
        model: model.name.clone(),
        system,
        user: user.to_owned(),
        schema,
        params: model.params.clone(),
        seed: model.params.temperature.is_some_and(|it| it > 0.0).then(|| question.seed()),
    };
    serde_json::to_string(&body).expect("every key is a string")
}

struct InferenceJob {
    source: EmbeddedModelSource,
    environment: Environment,
    body: EmbeddedRequest,
    reply: oneshot::Sender<Result<ModelAnswer, CallError>>,
}

/// The thread that answers calls one at a time. It starts with the first call.
pub(super) struct EmbeddedRunner {
    notices: NoticeSink,
    stop: CancellationToken,
    jobs: OnceLock<mpsc::Sender<InferenceJob>>,
}

impl EmbeddedRunner {
    pub(super) fn new(notices: NoticeSink, stop: CancellationToken) -> Self {
        Self { notices, stop, jobs: OnceLock::new() }
    }

    pub(super) async fn answer(
        &self,
        source: &EmbeddedModelSource,
        body: &str,
        environment: &Environment,
    ) -> Result<ModelAnswer, CallError> {
        let body =
            serde_json::from_str(body).map_err(|error| CallError::Rejected(error.to_string()))?;
        let jobs = self.jobs.get_or_init(|| {
            let (jobs, queue) = mpsc::channel();
            let (notices, stop) = (self.notices.clone(), self.stop.clone());
            std::thread::spawn(move || run_jobs(queue, &notices, &stop));
            jobs
        });
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, the job is dropped, and that shows below.
        let _ = jobs.send(InferenceJob {
            source: source.clone(),
            environment: environment.clone(),
            body,
            reply,
        });
        // Nothing is paid for this answer, so a stop does not wait for it.
        match self.stop.run_until_cancelled(answer).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(CallError::Fatal(source.unusable_error("it crashed"))),
            None => Err(CallError::Stopped),
        }
    }
}

fn run_jobs(queue: mpsc::Receiver<InferenceJob>, notices: &NoticeSink, stop: &CancellationToken) {
    if cfg!(debug_assertions) {
        let warning = "the embedded model is very slow in a debug build: build with --release";
        notices(Notice::Warning(warning.into()));
    }
    let mut loaded: HashMap<EmbeddedModelSource, Result<TextGenerator, CallError>> = HashMap::new();
    for InferenceJob { source, environment, body, reply } in queue {
        let generator = loaded
            .entry(source)
            .or_insert_with_key(|it| load_generator(it, &environment, notices, stop));
        let answer = match generator {
            Ok(generator) => generator.answer(&body, stop),
            Err(fault) => Err(fault.clone()),
        };
        let _ = reply.send(answer);
    }
}

fn load_generator(
    source: &EmbeddedModelSource,
    environment: &Environment,
    notices: &NoticeSink,
    stop: &CancellationToken,
) -> Result<TextGenerator, CallError> {
    let folder = source.fetch(environment, notices, stop)?;
    notices(Notice::Note(format!("loading {source}")));
    TextGenerator::load(&folder)
        .map_err(|error| CallError::Fatal(source.unusable_error(&format!("{error:#}"))))
}
