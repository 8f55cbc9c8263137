//! Asks the person at a session, and takes the answer.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::entry::Entry;
use super::{Refusal, Session, new_id};
use crate::agent::{Approval, Attendant, Mask};

const APPROVAL_TIME: Duration = Duration::from_secs(5 * 60);
/// So that a question left open does not hold its session for ever.
const QUESTION_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Default, Deserialize)]
pub(crate) struct Response {
    /// The id of the prompt that it answers.
    pub(crate) prompt: String,
    #[serde(default)]
    pub(crate) approved: bool,
    #[serde(default)]
    pub(crate) choices: Vec<String>,
    pub(crate) text: Option<String>,
}

impl Response {
    fn words(&self) -> String {
        let words = self.choices.iter().chain(&self.text).map(|it| it.trim());
        words.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

impl Session {
    pub(crate) fn respond(&self, response: Response) -> Result<(), Refusal> {
        let pending = self.state().pending.take_if(|(prompt, _)| *prompt == response.prompt);
        pending.and_then(|(_, waiter)| waiter.send(response).ok()).ok_or_else(|| {
            let why =
                "that prompt is not waiting here: it is over, or another agac process asked it";
            Refusal::Invalid(why.into())
        })
    }
}

/// Shared by an agent and its sub-agents, whose prompts all come up in the one session.
pub(super) struct Desk {
    session: Arc<Session>,
    mask: Arc<Mask>,
    is_attended: bool,
    stop: CancellationToken,
    /// One prompt is shown at a time.
    turn: Mutex<()>,
}

impl Desk {
    pub(super) fn new(
        session: Arc<Session>,
        mask: Arc<Mask>,
        is_attended: bool,
        stop: CancellationToken,
    ) -> Self {
        Self { session, mask, is_attended, stop, turn: Mutex::new(()) }
    }

    pub(super) async fn question(&self, question: Value) -> Result<String, &'static str> {
        Ok(self.ask(Entry::Question, question, QUESTION_TIME).await?.words())
    }

    async fn ask(
        &self,
        entry: fn(Map<String, Value>) -> Entry,
        mut fields: Value,
        limit: Duration,
    ) -> Result<Response, &'static str> {
        const UNSAVED: &str = "the session cannot be saved";
        const STOPPED: &str = "the user stopped the work";
        let _turn = self.stop.run_until_cancelled(self.turn.lock()).await.ok_or(STOPPED)?;
        let (prompt, (sender, receiver)) = (new_id(), oneshot::channel());
        self.mask.scrub(&mut fields);
        fields["prompt"] = json!(prompt);
        self.session.state().pending = self.is_attended.then(|| (prompt.clone(), sender));
        self.session
            .add(entry(fields.as_object().cloned().unwrap_or_default()))
            .or(Err(UNSAVED))?;
        let response = tokio::select! {
            biased;
            () = self.stop.cancelled() => Err(STOPPED),
            response = receiver => response.or(Err("it needs approval, and nobody is there to ask")),
            () = tokio::time::sleep(limit) => Err("nobody answered in time"),
        };
        self.session.state().pending = None;
        let approved = response.as_ref().is_ok_and(|response| response.approved);
        let text =
            response.as_ref().map_or_else(|&why| why.into(), |it| self.mask.apply(&it.words()));
        self.session.add(Entry::Answered { prompt, approved, text }).or(Err(UNSAVED))?;
        response
    }
}

impl Attendant for Desk {
    async fn approve(&self, approval: &Approval) -> Result<(), &'static str> {
        let response = self.ask(Entry::Approval, json!(approval), APPROVAL_TIME).await?;
        response.approved.then_some(()).ok_or("the user rejected it")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::files::Files;
    use crate::home::Home;

    #[tokio::test(start_paused = true)]
    async fn five_minutes_of_silence_reject_and_a_late_answer_counts_for_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::new(folder.path(), "a");
        files.create(None).unwrap();
        let (session, stop) = (Arc::new(Session::load(files).unwrap()), CancellationToken::new());
        session.begin(Entry::Navigate { path: String::new() }, stop.clone()).unwrap();
        let mask = Mask::new(
            &Home::at(folder.path()),
            &crate::config::ProjectLocation::discover(folder.path(), None),
        )
        .unwrap();
        let (desk, start) =
            (Desk::new(session.clone(), mask.into(), true, stop), tokio::time::Instant::now());
        assert_eq!(desk.approve(&Approval::default()).await, Err("nobody answered in time"));
        assert_eq!(start.elapsed().as_secs(), 300);
        let prompt = session.entries()[1]["prompt"].as_str().unwrap().into();
        assert!(
            session.respond(Response { prompt, approved: true, ..Response::default() }).is_err()
        );
    }
}
