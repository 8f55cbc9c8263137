//! The client through which one action calls its model. It builds requests, and sends them through
//! the retry loop to a server, the embedded model or the fake vendor.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::attempt_error::AttemptError;
use crate::call::{CallError, FatalError, ModelAnswer, ModelQuery, ModelRequest};
use crate::chat::{ChatRequest, ModelTurn, ReplyDelta};
#[cfg(feature = "embedded")]
use crate::embedded::{self, EmbeddedModelSource, EmbeddedRunner};
use crate::hosted_model::HostedModel;
use crate::limits::{CallQueue, RatePermit, Throttle};
use crate::model::Model;
use crate::notice::NoticeSink;
use crate::retry_loop::{RetryLoop, SlotProvider, UnlimitedSlots};
use crate::stall_watch::StallWatch;
use crate::{fake, protocol};

/// The state that the clients of one model on one account share.
pub(super) struct VendorAccount {
    pub(super) throttle: Throttle,
    /// Paces the requests that are not calls, such as batch uploads, which have their own limits.
    management_throttle: Throttle,
    stall_watch: StallWatch,
    /// When the last test call that found the key good was sent.
    key_verified_at: tokio::sync::Mutex<Option<Instant>>,
}

impl VendorAccount {
    pub(super) fn new(name: &str, notices: &NoticeSink) -> Self {
        Self {
            throttle: Throttle::new(name.to_owned(), notices.clone()),
            management_throttle: Throttle::new(name.to_owned(), notices.clone()),
            stall_watch: StallWatch::new(name.to_owned(), notices.clone()),
            key_verified_at: None.into(),
        }
    }
}

/// Sends one action's calls to its model.
#[derive(Clone)]
pub struct ModelClient {
    pub(super) stop: CancellationToken,
    pub(super) model: Arc<Model>,
    /// The URL of calls without any secret, or the vendor's name if the model has no server.
    pub(super) endpoint: String,
    pub(super) backend: ModelBackend,
    pub(super) account: Arc<VendorAccount>,
    pub(super) queue: Arc<CallQueue>,
}

#[derive(Clone)]
pub(super) enum ModelBackend {
    Hosted(Arc<HostedModel>),
    #[cfg(feature = "embedded")]
    Embedded {
        source: EmbeddedModelSource,
        runner: Arc<EmbeddedRunner>,
    },
    Fake,
}

impl ModelClient {
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn shares_limits(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.account, &other.account)
    }

    /// Returns whether any of this client's calls is waiting for a rate limit.
    pub fn is_throttled(&self) -> bool {
        self.queue.front_lock.try_lock().is_err()
    }

    /// Sets how long the server may refuse every call with a rate limit, before the calls fail.
    pub fn set_max_rate_limited_time(&self, time: std::time::Duration) {
        self.account.throttle.set_max_rate_limited_time(time);
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Sleeps, unless the run is stopped first.
    pub(crate) async fn sleep(&self, time: std::time::Duration) -> Result<(), CallError> {
        self.stop.run_until_cancelled(tokio::time::sleep(time)).await.ok_or(CallError::Stopped)
    }

    /// Returns the model on its server, or `None` for a model that runs in this process.
    pub(crate) fn hosted_model(&self) -> Option<&HostedModel> {
        match &self.backend {
            ModelBackend::Hosted(hosted) => Some(hosted),
            _ => None,
        }
    }

    /// Translates a query into the vendor's format. The same query always gives the same request.
    pub fn build_request(&self, query: &ModelQuery) -> ModelRequest {
        let body = match &self.backend {
            ModelBackend::Hosted(hosted) => hosted.request_body(query),
            #[cfg(feature = "embedded")]
            ModelBackend::Embedded { .. } => embedded::request_body(&self.model, query),
            ModelBackend::Fake => fake::request_body(query),
        };
        ModelRequest { endpoint: self.endpoint.clone(), body }
    }

    /// Sends a request, with retries and within the rate limits. The answer comes back with the
    /// concurrency slot that its request held.
    pub async fn send<S: SlotProvider>(
        &self,
        request: &ModelRequest,
        slots: &S,
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        let retry_loop = self.retry_loop(request.body.len());
        let (answer, retries, slot) =
            retry_loop.run(slots, |permit| self.attempt_with_permit(&request.body, permit)).await?;
        Ok((ModelAnswer { retries: answer.retries + retries, ..answer }, slot))
    }

    /// Translates a conversation into the vendor's format. The same conversation always gives the
    /// same request.
    pub fn build_chat_request(&self, chat: &ChatRequest) -> ModelRequest {
        let Some(hosted) = self.hosted_model() else {
            return ModelRequest {
                endpoint: self.endpoint.clone(),
                body: fake::chat_request_body(chat),
            };
        };
        let endpoint = hosted.server.public_url(&hosted.chat_url(chat.is_streaming));
        ModelRequest { endpoint, body: protocol::chat::request_body(hosted, chat) }
    }

    /// Sends a chat request like [`Self::send`], and passes the reply to `on_delta` as it arrives.
    /// The answer's text is a [`ModelTurn`], as JSON.
    pub async fn send_chat<S: SlotProvider>(
        &self,
        request: &ModelRequest,
        slots: &S,
        on_delta: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        self.model.check_chat_support(None).map_err(|error| CallError::Fatal(error.into()))?;
        let Some(hosted) = self.hosted_model() else {
            let (answer, slot) = self.send(request, slots).await?;
            ModelTurn::from_answer(&answer).emit_deltas(on_delta);
            return Ok((answer, slot));
        };
        // The endpoints differ only where streaming has a URL of its own.
        let url = &hosted.chat_url(request.endpoint != self.endpoint);
        let body = &*request.body;
        let has_emitted = &AtomicBool::new(false);
        let emit_delta = &|delta: ReplyDelta| {
            has_emitted.store(true, Relaxed);
            self.account.stall_watch.record_answer();
            on_delta(delta);
        };
        let retry_loop = self.retry_loop(body.len());
        let attempts = retry_loop.run(slots, |permit| async move {
            if has_emitted.swap(false, Relaxed) {
                on_delta(ReplyDelta::Restart);
            }
            let on_headers = |headers: &HeaderMap| permit.record_headers(headers);
            let answer =
                with_latency(self.read_stream(hosted, url, body, on_headers, emit_delta)).await?;
            Ok(self.record_usage(answer, body, permit))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((ModelAnswer { retries, ..answer }, slot))
    }

    /// Retries a request that is not a call, such as a batch upload, by the same rules as a call.
    pub(crate) async fn with_retries<T, F: Future<Output = Result<T, AttemptError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, CallError> {
        let queue = CallQueue::new(None);
        let retry_loop = RetryLoop {
            throttle: &self.account.management_throttle,
            queue: &queue,
            stall_watch: None,
            ..self.retry_loop(0)
        };
        let (value, _retries, ()) = retry_loop.run(&UnlimitedSlots, |_| attempt()).await?;
        Ok(value)
    }

    /// Returns the loop that makes the attempts at one call.
    pub(super) fn retry_loop(&self, request_bytes: usize) -> RetryLoop<'_> {
        RetryLoop {
            retry: &self.model.retry,
            throttle: &self.account.throttle,
            queue: &self.queue,
            request_bytes,
            stop: &self.stop,
            stall_watch: self.hosted_model().map(|_| &self.account.stall_watch),
        }
    }

    async fn attempt_with_permit(
        &self,
        body: &str,
        permit: RatePermit<'_>,
    ) -> Result<ModelAnswer, AttemptError> {
        let answer =
            with_latency(self.send_and_read(body, |headers| permit.record_headers(headers)))
                .await?;
        Ok(self.record_usage(answer, body, permit))
    }

    /// Makes one attempt. `on_headers` receives the reply's headers, whatever its status.
    pub(super) async fn send_and_read(
        &self,
        body: &str,
        on_headers: impl FnOnce(&HeaderMap),
    ) -> Result<ModelAnswer, AttemptError> {
        match &self.backend {
            ModelBackend::Hosted(hosted) => {
                let response = hosted.post(body).await?;
                on_headers(&response.headers);
                let answer = hosted.parse_answer(&response);
                if response.status == StatusCode::FORBIDDEN {
                    self.probe_key(hosted).await?;
                }
                answer
            }
            #[cfg(feature = "embedded")]
            ModelBackend::Embedded { source, runner } => runner
                .answer(source, body, &self.model.environment)
                .await
                .map_err(AttemptError::Final),
            ModelBackend::Fake => fake::answer(body).await.map_err(AttemptError::Final),
        }
    }

    /// Makes one attempt at a chat request, like [`Self::send_and_read`].
    pub(super) async fn read_stream(
        &self,
        hosted: &HostedModel,
        url: &Url,
        body: &str,
        on_headers: impl FnOnce(&HeaderMap),
        emit_delta: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<ModelAnswer, AttemptError> {
        let (head, unread) = hosted.post_streaming(url, body).await?;
        on_headers(&head.headers);
        let is_forbidden = head.status == StatusCode::FORBIDDEN;
        let answer = hosted.read_stream(body, head, unread, emit_delta).await;
        if is_forbidden {
            self.probe_key(hosted).await?;
        }
        answer
    }

    /// Tells the rate limits how many tokens a request used.
    pub(super) fn record_usage(
        &self,
        answer: ModelAnswer,
        body: &str,
        mut permit: RatePermit<'_>,
    ) -> ModelAnswer {
        self.queue.record_usage(body.len(), answer.usage);
        permit.record_usage(answer.usage);
        answer
    }

    /// Makes a test call after a 403, which may be about the key, or about one record that a filter
    /// or a firewall dislikes. Only the first case is a fatal error.
    async fn probe_key(&self, hosted: &HostedModel) -> Result<(), FatalError> {
        let refused_at = Instant::now();
        let mut verified_at = self.account.key_verified_at.lock().await;
        self.account.throttle.check_fatal_error()?;
        if verified_at.is_none_or(|sent_at| sent_at < refused_at) {
            let sent_at = Instant::now();
            match hosted.send_test_call().await {
                Err(AttemptError::Final(CallError::Fatal(error))) => {
                    return Err(self.account.throttle.set_fatal_error(error));
                }
                _ => *verified_at = Some(sent_at),
            }
        }
        Ok(())
    }
}

/// Runs an attempt, and records in its answer how long it took.
pub(super) async fn with_latency(
    attempt: impl Future<Output = Result<ModelAnswer, AttemptError>>,
) -> Result<ModelAnswer, AttemptError> {
    let sent_at = Instant::now();
    let answer = attempt.await?;
    Ok(ModelAnswer { latency_ms: sent_at.elapsed().as_millis().try_into().ok(), ..answer })
}
