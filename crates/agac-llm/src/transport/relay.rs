//! Lets a worker on another machine send a call's requests, while the rate limits and the retries
//! stay on this one.

use agac_base::error::UserError;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::client::{ModelClient, with_latency};
use crate::attempt_error::AttemptError;
use crate::call::{CallError, FatalError, ModelAnswer, ModelRequest};
use crate::retry_loop::SlotProvider;

/// The outcome of one request, as a worker reports it.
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

    /// Names the worker in an error that is caused by its setup or its network.
    pub fn add_worker_to_error(&mut self, worker: &str) {
        if let Err(
            AttemptError::Unreachable(error) | AttemptError::Final(CallError::Fatal(error)),
        ) = &mut self.result
        {
            error.message = format!("on the worker {worker}: {}", error.message);
        }
    }
}

impl ModelClient {
    /// Sends one request, with no wait for a limit and no retry. A chat request is not streamed.
    pub async fn attempt_once(&self, body: &str, is_chat: bool) -> RelayedAttempt {
        let mut rate_limit_headers = Vec::new();
        let on_headers = |headers: &HeaderMap| {
            for (name, value) in headers {
                if name.as_str().contains("-ratelimit-")
                    && let Ok(value) = value.to_str()
                {
                    rate_limit_headers.push((name.to_string(), value.to_owned()));
                }
            }
        };
        let result = match self.hosted_model() {
            Some(hosted) if is_chat => {
                let url = hosted.chat_url(false);
                with_latency(self.read_stream(hosted, &url, body, on_headers, &|_| {})).await
            }
            _ => with_latency(self.send_and_read(body, on_headers)).await,
        };
        RelayedAttempt { result, rate_limit_headers }
    }

    /// Sends a request like [`Self::send`], but `relay` makes each attempt. If it returns `None`,
    /// the request is too large for a worker and is sent from this machine.
    pub async fn send_via_relay<S: SlotProvider>(
        &self,
        request: &ModelRequest,
        is_chat: bool,
        slots: &S,
        relay: impl AsyncFn() -> Result<Option<RelayedAttempt>, CallError>,
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        let body = &*request.body;
        let relay = &relay;
        let retry_loop = self.retry_loop(body.len());
        let attempts = retry_loop.run(slots, |permit| async move {
            let RelayedAttempt { result, rate_limit_headers } =
                match relay().await.map_err(AttemptError::Final)? {
                    Some(attempt) => attempt,
                    None => {
                        self.model.check_environment().map_err(local_fallback_error)?;
                        self.attempt_once(body, is_chat).await
                    }
                };
            let headers = rate_limit_headers
                .iter()
                .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
            permit.record_headers(&headers.collect());
            Ok(self.record_usage(result?, body, permit))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((ModelAnswer { retries: answer.retries + retries, ..answer }, slot))
    }
}

/// Explains why this machine needs the model's key or files, although workers make the calls.
fn local_fallback_error(error: UserError) -> FatalError {
    let reason = "a call is too large for a worker, and on this machine";
    FatalError::misconfigured(format!("{reason} {}", error.message), error.hint.unwrap_or_default())
}
