//! Tells the user when a server hangs or keeps refusing calls, long before a timeout ends them.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::notice::{Notice, NoticeSink};

/// A server has stalled once a call has been under way for this long, and it has answered none.
const STALL_TIME: Duration = Duration::from_secs(20);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How often a stall that goes on is reported again.
const REPEAT_INTERVAL: Duration = Duration::from_secs(60);

/// Follows the answers of one model on one account.
pub(crate) struct StallWatch {
    /// The name of the model and its server in messages.
    name: String,
    notices: NoticeSink,
    state: Mutex<StallState>,
}

#[derive(Default)]
struct StallState {
    answered_at: Option<Instant>,
    /// Why the latest attempt failed, if one has since the last answer.
    last_error: Option<String>,
    reported_at: Option<Instant>,
}

impl StallWatch {
    pub(crate) fn new(name: String, notices: NoticeSink) -> Self {
        Self { name, notices, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, StallState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that the server has sent an answer, or a piece of one.
    pub(crate) fn record_answer(&self) {
        let answered = StallState { answered_at: Some(Instant::now()), ..StallState::default() };
        let before = std::mem::replace(&mut *self.state(), answered);
        if before.reported_at.is_some() {
            (self.notices)(Notice::Resumed { endpoint: self.name.clone() });
        }
    }

    /// Notes why an attempt that will be made again has failed.
    pub(crate) fn record_error(&self, reason: &str) {
        self.state().last_error = Some(reason.to_owned());
    }

    /// Reports any stall for as long as it is polled. The caller polls it while a call is under way.
    pub(crate) async fn watch_call(&self) -> Infallible {
        let sent_at = Instant::now();
        loop {
            sleep(CHECK_INTERVAL).await;
            if let Some(message) = self.due_message(sent_at) {
                (self.notices)(Notice::Stalled { endpoint: self.name.clone(), message });
            }
        }
    }

    /// Returns the message to report now, if there is one, and notes it as reported.
    fn due_message(&self, sent_at: Instant) -> Option<String> {
        let mut state = self.state();
        let silence = state.answered_at.map_or(sent_at, |at| at.max(sent_at)).elapsed();
        let was_just_reported = state.reported_at.is_some_and(|at| at.elapsed() < REPEAT_INTERVAL);
        if silence < STALL_TIME || was_just_reported {
            return None;
        }
        state.reported_at = Some(Instant::now());
        let message = format!("{} has not answered for over {} s", self.name, silence.as_secs());
        Some(match &state.last_error {
            Some(error) => format!("{message}; the last attempt failed with: {error}"),
            None => message,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::timeout;

    use super::*;

    /// Returns a watch, and a function that takes the notices that it has sent.
    fn watch() -> (StallWatch, impl Fn() -> Vec<String>) {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let log = notices.clone();
        let sink = move |notice| {
            log.lock().unwrap().push(match notice {
                Notice::Stalled { message, .. } => message,
                other => format!("{other:?}"),
            });
        };
        let take = move || std::mem::take(&mut *notices.lock().unwrap());
        (StallWatch::new("m".into(), Arc::new(sink)), take)
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_is_reported_once_a_minute_however_many_calls_wait() {
        let (watch, take_notices) = watch();
        let calls = futures::future::join(watch.watch_call(), watch.watch_call());
        let refusal = async {
            sleep(Duration::from_secs(30)).await;
            watch.record_error("HTTP 429");
        };
        let _ = tokio::join!(timeout(Duration::from_secs(90), calls), refusal);
        watch.record_answer();
        assert_eq!(
            take_notices(),
            [
                "m has not answered for over 20 s",
                "m has not answered for over 80 s; the last attempt failed with: HTTP 429",
                r#"Resumed { endpoint: "m" }"#,
            ]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_call_is_no_stall_while_answers_keep_coming() {
        let (watch, take_notices) = watch();
        let answers = async {
            for _ in 0..10 {
                sleep(Duration::from_secs(12)).await;
                watch.record_answer();
            }
        };
        let _ = tokio::join!(timeout(Duration::from_secs(120), watch.watch_call()), answers);
        assert_eq!(take_notices(), [""; 0]);
    }
}
