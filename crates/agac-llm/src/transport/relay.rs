//! Calls whose requests are made on another machine. Their limits and retries stay on this one.

use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::{ModelClient, with_latency};
use crate::delivery::AttemptError;
use crate::{CallError, FatalError, ModelAnswer, ModelRequest, SlotProvider};

/// What came of one request.
#[derive(Serialize, Deserialize)]
pub struct RelayedAttempt {
    result: Result<ModelAnswer, AttemptError>,
    /// The reply's headers about rate limits. The others may hold secrets.
    #[serde(rename = "limits")]
    rate_limit_headers: Vec<(String, String)>,
}

impl RelayedAttempt {
    pub fn is_answered(&self) -> bool {
        self.result.is_ok()
    }

    /// Has a fault of the machine that made it say which one that is.
    pub fn add_worker_to_error(&mut self, worker: &str) {
        if let Err(AttemptError::Unreachable(halt) | AttemptError::Final(CallError::Fatal(halt))) =
            &mut self.result
        {
            halt.message = format!("on the worker {worker}: {}", halt.message);
        }
    }
}

impl ModelClient {
    /// One request, with no wait for a limit and no retry. A talk is not streamed.
    pub async fn attempt_once(&self, body: &str, is_talk: bool) -> RelayedAttempt {
        let mut limits = Vec::new();
        let heard = |headers: &HeaderMap| {
            let kept = headers.iter().filter(|(name, _)| name.as_str().contains("-ratelimit-"));
            limits.extend(
                kept.filter_map(|(name, it)| Some((name.to_string(), it.to_str().ok()?.into()))),
            );
        };
        let result = match self.hosted_model().filter(|_| is_talk) {
            Some(remote) => {
                with_latency(self.read_stream(
                    (remote, &remote.chat_url(false)),
                    body,
                    heard,
                    &|_| {},
                ))
                .await
            }
            None => with_latency(self.send_and_read(body, heard)).await,
        };
        RelayedAttempt { result, rate_limit_headers: limits }
    }

    /// As [`Self::send`], with each request made by `relay`, or here if that gives `None`.
    pub async fn send_via_relay<S: SlotProvider>(
        &self,
        (request, is_talk): (&ModelRequest, bool),
        slots: &S,
        relay: impl AsyncFn() -> Result<Option<RelayedAttempt>, CallError>,
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        let (body, relay) = (&*request.body, &relay);
        let delivery = self.retry_loop(&self.account.throttle, &self.queue, body.len());
        let attempts = delivery.run(slots, |ticket| async move {
            let RelayedAttempt { result, rate_limit_headers: limits } =
                match relay().await.map_err(AttemptError::Final)? {
                    Some(attempt) => attempt,
                    None => {
                        self.model.check_environment().map_err(|missing| {
                            let why = "a call is too large for a worker, and on this machine";
                            FatalError::misconfigured(
                                format!("{why} {}", missing.message),
                                missing.hint.unwrap_or_default(),
                            )
                        })?;
                        self.attempt_once(body, is_talk).await
                    }
                };
            let headers =
                limits.iter().filter_map(|(name, it)| name.parse().ok().zip(it.parse().ok()));
            ticket.record_headers(&headers.collect());
            Ok(self.record_usage(result?, body, ticket))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((ModelAnswer { retries: answer.retries + retries, ..answer }, slot))
    }
}
