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

use self::generator::Generator;
pub(super) use self::source::Source;
use super::call::{Answer, Fault, Format, Question};
use super::model::{Model, Params};
use crate::environment::Environment;
use crate::vendors::notice::{Notice, NoticeSink};

#[derive(Serialize, Deserialize)]
struct Body {
    model: String,
    system: String,
    user: String,
    /// What decoding is held to. `None` for plain text.
    schema: Option<Value>,
    params: Params,
    /// `None` when the likeliest token is always taken.
    seed: Option<u64>,
}

pub(super) fn body(model: &Model, question: &Question) -> String {
    let Question { prompt, context, format, .. } = *question;
    let (form, schema) = match format {
        Format::Text => (None, None),
        Format::Json(None) => (Some("Reply in JSON.".to_owned()), Some(json!({"type": "object"}))),
        Format::Json(Some(schema)) => {
            (Some(grammar::describe(schema.sent())), Some(grammar::tighten(schema.whole())))
        }
    };
    // A chat model answers the user's message, so that must not be empty.
    let (system, user) = match (form, context) {
        (form, "") => (form.unwrap_or_else(|| "You are a helpful assistant.".to_owned()), prompt),
        (Some(form), _) => (format!("{prompt}\n\n{form}"), context),
        (None, _) => (prompt.to_owned(), context),
    };
    let body = Body {
        model: model.name.clone(),
        system,
        user: user.to_owned(),
        schema,
        params: model.params.clone(),
        seed: model.params.temperature.is_some_and(|it| it > 0.0).then(|| question.seed()),
    };
    serde_json::to_string(&body).expect("every key is a string")
}

struct Job {
    source: Source,
    environment: Environment,
    body: Body,
    reply: oneshot::Sender<Result<Answer, Fault>>,
}

/// The thread that answers calls one at a time. It starts with the first call.
pub(super) struct Runner {
    notices: NoticeSink,
    stop: CancellationToken,
    jobs: OnceLock<mpsc::Sender<Job>>,
}

impl Runner {
    pub(super) fn new(notices: NoticeSink, stop: CancellationToken) -> Self {
        Self { notices, stop, jobs: OnceLock::new() }
    }

    pub(super) async fn answer(
        &self,
        source: &Source,
        body: &str,
        environment: &Environment,
    ) -> Result<Answer, Fault> {
        let body =
            serde_json::from_str(body).map_err(|error| Fault::Rejected(error.to_string()))?;
        let jobs = self.jobs.get_or_init(|| {
            let (jobs, queue) = mpsc::channel();
            let (notices, stop) = (self.notices.clone(), self.stop.clone());
            std::thread::spawn(move || serve(queue, &notices, &stop));
            jobs
        });
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, the job is dropped, and that shows below.
        let _ = jobs.send(Job {
            source: source.clone(),
            environment: environment.clone(),
            body,
            reply,
        });
        // Nothing is paid for this answer, so a stop does not wait for it.
        match self.stop.run_until_cancelled(answer).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(Fault::Halt(source.unusable("it crashed"))),
            None => Err(Fault::Stopped),
        }
    }
}

fn serve(queue: mpsc::Receiver<Job>, notices: &NoticeSink, stop: &CancellationToken) {
    if cfg!(debug_assertions) {
        let warning = "the embedded model is very slow in a debug build: build with --release";
        notices(Notice::Warning(warning.into()));
    }
    let mut loaded: HashMap<Source, Result<Generator, Fault>> = HashMap::new();
    for Job { source, environment, body, reply } in queue {
        let generator =
            loaded.entry(source).or_insert_with_key(|it| load(it, &environment, notices, stop));
        let answer = match generator {
            Ok(generator) => generator.answer(&body, stop),
            Err(fault) => Err(fault.clone()),
        };
        let _ = reply.send(answer);
    }
}

fn load(
    source: &Source,
    environment: &Environment,
    notices: &NoticeSink,
    stop: &CancellationToken,
) -> Result<Generator, Fault> {
    let folder = source.fetch(environment, notices, stop)?;
    notices(Notice::Note(format!("loading {source}")));
    Generator::load(&folder).map_err(|error| Fault::Halt(source.unusable(&format!("{error:#}"))))
}
