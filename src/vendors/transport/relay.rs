//! Calls whose requests are made on another machine. Their limits and retries stay on this one.

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::{Client, timed};
use crate::vendors::delivery::Failure;
use crate::vendors::{Answer, Fault, Halt, Request, Slots};

/// What came of one request.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    result: Result<Answer, Failure>,
    /// The reply's headers about rate limits. The others may hold secrets.
    limits: Vec<(String, String)>,
}

impl Attempt {
    pub(crate) fn is_answered(&self) -> bool {
        self.result.is_ok()
    }

    /// Has a fault of the machine that made it say which one that is.
    pub(crate) fn blame(&mut self, worker: &str) {
        if let Err(Failure::Unreachable(halt) | Failure::Final(Fault::Halt(halt))) =
            &mut self.result
        {
            halt.message = format!("on the worker {worker}: {}", halt.message);
        }
    }
}

impl Client {
    /// One request, with no wait for a limit and no retry. A talk is not streamed.
    pub(crate) async fn attempt_alone(&self, body: &str, is_talk: bool) -> Attempt {
        let mut limits = Vec::new();
        let heard = |headers: &HeaderMap| {
            let kept = headers.iter().filter(|(name, _)| name.as_str().contains("-ratelimit-"));
            limits.extend(
                kept.filter_map(|(name, it)| Some((name.to_string(), it.to_str().ok()?.into()))),
            );
        };
        let result = match self.remote().filter(|_| is_talk) {
            Some(remote) => {
                timed(self.hear((remote, &remote.talk_url(false)), body, heard, &|_| {})).await
            }
            None => timed(self.exchange(body, heard)).await,
        };
        Attempt { result, limits }
    }

    /// As [`Self::send`], with each request made by `relay`, or here if that gives `None`.
    pub(crate) async fn send_by<S: Slots>(
        &self,
        (request, is_talk): (&Request, bool),
        slots: &S,
        relay: impl AsyncFn() -> Result<Option<Attempt>, Fault>,
    ) -> Result<(Answer, S::Slot), Fault> {
        let (body, relay) = (&*request.body, &relay);
        let delivery = self.delivery(&self.account.throttle, &self.lane, body.len());
        let attempts = delivery.run(slots, |ticket| async move {
            let Attempt { result, limits } = match relay().await.map_err(Failure::Final)? {
                Some(attempt) => attempt,
                None => {
                    self.model.check_environment().map_err(|missing| {
                        let why = "a call is too large for a worker, and on this machine";
                        Halt::misconfigured(
                            format!("{why} {}", missing.message),
                            missing.hint.unwrap_or_default(),
                        )
                    })?;
                    self.attempt_alone(body, is_talk).await
                }
            };
            let headers =
                limits.iter().filter_map(|(name, it)| name.parse().ok().zip(it.parse().ok()));
            ticket.note_headers(&headers.collect());
            Ok(self.note(result?, body, ticket))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((Answer { retries: answer.retries + retries, ..answer }, slot))
    }
}
