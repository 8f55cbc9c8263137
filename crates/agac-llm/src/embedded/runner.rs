//! Runs embedded models on a thread of their own, which loads each model on first use and answers
//! one call at a time.

use std::collections::HashMap;
use std::sync::{OnceLock, mpsc};

use agac_base::environment::Environment;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::generator::TextGenerator;
use super::request::EmbeddedRequest;
use super::source::EmbeddedModelSource;
use crate::call::{CallError, ModelAnswer};
use crate::notice::{Notice, NoticeSink};

struct InferenceJob {
    source: EmbeddedModelSource,
    environment: Environment,
    body: EmbeddedRequest,
    reply: oneshot::Sender<Result<ModelAnswer, CallError>>,
}

/// A handle to the thread that answers calls. The thread starts with the first call.
pub(crate) struct EmbeddedRunner {
    notices: NoticeSink,
    stop: CancellationToken,
    jobs: OnceLock<mpsc::Sender<InferenceJob>>,
}

impl EmbeddedRunner {
    pub(crate) fn new(notices: NoticeSink, stop: CancellationToken) -> Self {
        Self { notices, stop, jobs: OnceLock::new() }
    }

    pub(crate) async fn answer(
        &self,
        source: &EmbeddedModelSource,
        body: &str,
        environment: &Environment,
    ) -> Result<ModelAnswer, CallError> {
        let body =
            serde_json::from_str(body).map_err(|error| CallError::Rejected(error.to_string()))?;
        let jobs = self.jobs.get_or_init(|| {
            let (jobs, queue) = mpsc::channel();
            let notices = self.notices.clone();
            let stop = self.stop.clone();
            std::thread::spawn(move || run_jobs(queue, &notices, &stop));
            jobs
        });
        let (reply, answer) = oneshot::channel();
        // If the thread is gone, the job and its reply channel are dropped, which is reported below
        // as a crash.
        let _ = jobs.send(InferenceJob {
            source: source.clone(),
            environment: environment.clone(),
            body,
            reply,
        });
        // A local answer costs nothing, so a stopping run abandons it instead of waiting.
        match self.stop.run_until_cancelled(answer).await {
            Some(Ok(answer)) => answer,
            Some(Err(_)) => Err(CallError::Fatal(source.unusable_error("it crashed"))),
            None => Err(CallError::Stopped),
        }
    }
}

fn run_jobs(queue: mpsc::Receiver<InferenceJob>, notices: &NoticeSink, stop: &CancellationToken) {
    let mut loaded: HashMap<EmbeddedModelSource, Result<TextGenerator, CallError>> = HashMap::new();
    for InferenceJob { source, environment, body, reply } in queue {
        let generator = loaded
            .entry(source)
            .or_insert_with_key(|source| load_generator(source, &environment, notices, stop));
        let answer = match generator {
            Ok(generator) => generator.answer(&body, stop),
            Err(error) => Err(error.clone()),
        };
        // Sending fails only if the caller has stopped waiting.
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
