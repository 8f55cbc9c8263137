//! The way to every model. It owns what calls share: connections, rate limits and loaded models.

mod relay;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::relay::RelayedAttempt;
use super::call::{CallError, FatalError, ModelAnswer, ModelQuery, ModelRequest};
use super::delivery::{AttemptError, RetryLoop, SlotProvider, UnlimitedSlots};
#[cfg(feature = "embedded")]
use super::embedded::{self, EmbeddedModelSource, EmbeddedRunner};
use super::http::ConnectionPools;
use super::limits::{CallQueue, RatePermit, Throttle};
use super::model::Model;
use super::remote::HostedModel;
use super::server::VendorServer;
use super::talk::{ChatRequest, ModelTurn, ReplyDelta};
use super::vendor::{VendorAccess, VendorService};
use super::{fake, protocol};
use crate::notice::{Notice, NoticeSink};
use agac_base::digest::Digest;

/// Lives for one run.
#[derive(Clone)]
pub struct Transport(Arc<TransportInner>);

#[derive(Clone, Copy)]
pub enum KeyRequirement {
    Required,
    /// Other machines make the calls, but for those that are too large to travel.
    Optional,
    /// Its clients will only write requests.
    Unused,
}

struct TransportInner {
    key_requirement: KeyRequirement,
    notices: NoticeSink,
    stop: CancellationToken,
    connections: Arc<ConnectionPools>,
    #[cfg(feature = "embedded")]
    embedded: EmbeddedRunner,
    /// The project's `endpoints` by name, so that each runs its `auth` command once.
    endpoints: Mutex<HashMap<String, Arc<VendorServer>>>,
    /// By server and key, then model, because vendors limit each model of each account apart.
    accounts: Mutex<HashMap<(Digest, String), Arc<VendorAccount>>>,
}

struct VendorAccount {
    throttle: Throttle,
    /// For requests that are not calls, which have limits of their own.
    management_throttle: Throttle,
    /// When the last probe that found the key good was sent.
    key_verified_at: tokio::sync::Mutex<Option<Instant>>,
}

/// One action's way to its model.
#[derive(Clone)]
pub struct ModelClient {
    transport: Arc<TransportInner>,
    model: Arc<Model>,
    endpoint: String,
    backend: ModelBackend,
    account: Arc<VendorAccount>,
    queue: Arc<CallQueue>,
}

#[derive(Clone)]
enum ModelBackend {
    Hosted(Arc<HostedModel>),
    #[cfg(feature = "embedded")]
    Embedded(EmbeddedModelSource),
    Fake,
}

impl Transport {
    /// Once `stop` is cancelled, waits end and nothing new is sent. Requests in flight finish.
    pub fn new(notices: NoticeSink, stop: CancellationToken) -> Self {
        let (connections, endpoints, accounts) = Default::default();
        Self(Arc::new(TransportInner {
            key_requirement: KeyRequirement::Required,
            #[cfg(feature = "embedded")]
            embedded: EmbeddedRunner::new(notices.clone(), stop.clone()),
            notices,
            stop,
            connections,
            endpoints,
            accounts,
        }))
    }

    /// For a new transport.
    pub fn with_key_requirement(mut self, keys: KeyRequirement) -> Self {
        Arc::get_mut(&mut self.0).expect("it has no client yet").key_requirement = keys;
        self
    }

    /// Connects to nothing and loads nothing.
    pub fn client(&self, model: &Model) -> anyhow::Result<ModelClient> {
        let model = Arc::new(model.clone());
        let mut name = model.provider.clone();
        let (mut endpoint, mut account) = (name.clone(), Digest::default());
        let route = match model.vendor.access() {
            VendorAccess::Http(service) => {
                let server = self.resolve_server(&model, service)?;
                (name, account) = (
                    format!("{} at {}", model.name, server.host_and_port()),
                    server.account_digest(),
                );
                let remote =
                    HostedModel::new(model.clone(), service, server, self.0.connections.clone());
                endpoint = remote.server.public_url(&remote.url);
                ModelBackend::Hosted(Arc::new(remote))
            }
            #[cfg(feature = "embedded")]
            VendorAccess::Embedded => {
                ModelBackend::Embedded(EmbeddedModelSource::resolve(&model.root, &model.name)?)
            }
            #[cfg(not(feature = "embedded"))]
            VendorAccess::Embedded => return Err(super::model::no_embedded_error().into()),
            VendorAccess::Fake => ModelBackend::Fake,
        };
        let throttle = || Throttle::new(name.clone(), self.0.notices.clone());
        let new = || VendorAccount {
            throttle: throttle(),
            management_throttle: throttle(),
            key_verified_at: None.into(),
        };
        let mut accounts = self.0.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let account = accounts.entry((account, model.name.clone()));
        let account = account.or_insert_with(|| Arc::new(new())).clone();
        account.throttle.apply_limit(model.rate_limit);
        let lane = Arc::new(CallQueue::new(model.params.max_tokens));
        Ok(ModelClient {
            transport: self.0.clone(),
            model,
            endpoint,
            backend: route,
            account,
            queue: lane,
        })
    }

    fn resolve_server(
        &self,
        model: &Model,
        service: &VendorService,
    ) -> anyhow::Result<Arc<VendorServer>> {
        let variable = |name: &str| model.variable(name);
        let locate = || VendorServer::resolve_without_credentials(model, service, variable);
        let server = Arc::new(match self.0.key_requirement {
            KeyRequirement::Required => VendorServer::resolve(model, service, variable)?,
            KeyRequirement::Optional => {
                VendorServer::resolve(model, service, variable).or_else(|_| locate())?
            }
            KeyRequirement::Unused => locate()?,
        });
        let Some(endpoint) = &model.endpoint else { return Ok(server) };
        let mut endpoints = self.0.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(endpoints.entry(endpoint.name.clone()).or_insert(server).clone())
    }

    /// Tries each key on its server, and says what is wrong with every one that does not work.
    pub async fn verify_keys<'a>(
        &self,
        models: impl IntoIterator<Item = &'a Model>,
    ) -> anyhow::Result<Vec<FatalError>> {
        let mut clients: Vec<ModelClient> = Vec::new();
        for model in models {
            let client = self.client(model)?;
            if !clients.iter().any(|known| known.shares_limits(&client)) {
                clients.push(client);
            }
        }
        let checks = clients.iter().filter_map(|client| {
            let remote = client.hosted_model()?;
            let name = format!("{} at {}", client.model.name, remote.server.host_and_port());
            Some(async move {
                match client.with_retries(|| remote.verify_key()).await {
                    Ok(()) => (self.0.notices)(Notice::Note(format!("Verified access to {name}"))),
                    Err(CallError::Fatal(halt)) => return Some(halt),
                    Err(CallError::Rejected(reason) | CallError::Exhausted(reason)) => {
                        let message = format!("cannot verify access to {name}: {reason}");
                        let hint = "try again, or run without `--verify-keys`";
                        return Some(FatalError::misconfigured(message, hint));
                    }
                    Err(CallError::Stopped) => {}
                }
                None
            })
        });
        let mut halts: Vec<_> =
            futures::future::join_all(checks).await.into_iter().flatten().collect();
        halts.dedup();
        Ok(halts)
    }
}

impl ModelClient {
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub fn shares_limits(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.account, &other.account)
    }

    /// Whether calls of this client are waiting for a rate limit.
    pub fn is_throttled(&self) -> bool {
        self.queue.front_lock.try_lock().is_err()
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub(super) async fn sleep(&self, time: std::time::Duration) -> Result<(), CallError> {
        self.transport
            .stop
            .run_until_cancelled(tokio::time::sleep(time))
            .await
            .ok_or(CallError::Stopped)
    }

    /// `None` for a model that runs in this process.
    pub(super) fn hosted_model(&self) -> Option<&HostedModel> {
        match &self.backend {
            ModelBackend::Hosted(remote) => Some(remote),
            _ => None,
        }
    }

    /// The same question always gives the same request.
    pub fn build_request(&self, question: &ModelQuery) -> ModelRequest {
        let body = match &self.backend {
            ModelBackend::Hosted(remote) => remote.request_body(question),
            #[cfg(feature = "embedded")]
            ModelBackend::Embedded(_) => embedded::request_body(&self.model, question),
            ModelBackend::Fake => fake::request_body(question),
        };
        ModelRequest { endpoint: self.endpoint.clone(), body }
    }

    /// The slot of the request that was answered comes back with the answer.
    pub async fn send<S: SlotProvider>(
        &self,
        request: &ModelRequest,
        slots: &S,
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        let delivery = self.retry_loop(&self.account.throttle, &self.queue, request.body.len());
        let (answer, retries, slot) =
            delivery.run(slots, |ticket| self.attempt_with_permit(&request.body, ticket)).await?;
        Ok((ModelAnswer { retries: answer.retries + retries, ..answer }, slot))
    }

    /// The same talk always gives the same request.
    pub fn build_chat_request(&self, talk: &ChatRequest) -> ModelRequest {
        let Some(remote) = self.hosted_model() else {
            return ModelRequest {
                endpoint: self.endpoint.clone(),
                body: fake::chat_request_body(talk),
            };
        };
        let endpoint = remote.server.public_url(&remote.chat_url(talk.is_streaming));
        ModelRequest { endpoint, body: protocol::talk::request_body(remote, talk) }
    }

    /// As [`Self::send`]. The answer's text is a [`Turn`], as JSON.
    pub async fn send_chat<S: SlotProvider>(
        &self,
        request: &ModelRequest,
        slots: &S,
        on_delta: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<(ModelAnswer, S::Slot), CallError> {
        self.model.check_chat_support(None).map_err(|error| CallError::Fatal(error.into()))?;
        let Some(remote) = self.hosted_model() else {
            let (answer, slot) = self.send(request, slots).await?;
            ModelTurn::from_answer(&answer).emit_deltas(on_delta);
            return Ok((answer, slot));
        };
        let (url, body) = (&remote.chat_url(request.endpoint != self.endpoint), &*request.body);
        let has_told = &AtomicBool::new(false);
        let tell = &|delta: ReplyDelta| {
            has_told.store(true, Relaxed);
            on_delta(delta);
        };
        let delivery = self.retry_loop(&self.account.throttle, &self.queue, body.len());
        let attempts = delivery.run(slots, |ticket| async move {
            if has_told.swap(false, Relaxed) {
                on_delta(ReplyDelta::Restart);
            }
            let heard = |headers: &HeaderMap| ticket.record_headers(headers);
            let answer = with_latency(self.read_stream((remote, url), body, heard, tell)).await?;
            Ok(self.record_usage(answer, body, ticket))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((ModelAnswer { retries, ..answer }, slot))
    }

    /// Retries a request that is not a call as a call would be.
    pub(super) async fn with_retries<T, F: Future<Output = Result<T, AttemptError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, CallError> {
        let lane = CallQueue::new(None);
        let delivery = self.retry_loop(&self.account.management_throttle, &lane, 0);
        Ok(delivery.run(&UnlimitedSlots, |_| attempt()).await?.0)
    }

    fn retry_loop<'a>(
        &'a self,
        throttle: &'a Throttle,
        lane: &'a CallQueue,
        bytes: usize,
    ) -> RetryLoop<'a> {
        RetryLoop {
            retry: &self.model.retry,
            throttle,
            lane,
            request_bytes: bytes,
            stop: &self.transport.stop,
        }
    }

    async fn attempt_with_permit(
        &self,
        body: &str,
        ticket: RatePermit<'_>,
    ) -> Result<ModelAnswer, AttemptError> {
        let answer =
            with_latency(self.send_and_read(body, |headers| ticket.record_headers(headers)))
                .await?;
        Ok(self.record_usage(answer, body, ticket))
    }

    async fn send_and_read(
        &self,
        body: &str,
        heard: impl FnOnce(&HeaderMap),
    ) -> Result<ModelAnswer, AttemptError> {
        match &self.backend {
            ModelBackend::Hosted(remote) => {
                let response = remote.post(body).await?;
                heard(&response.headers);
                let answer = remote.parse_answer(&response);
                if response.status == StatusCode::FORBIDDEN {
                    self.probe_key(remote).await?;
                }
                answer
            }
            #[cfg(feature = "embedded")]
            ModelBackend::Embedded(source) => self
                .transport
                .embedded
                .answer(source, body, &self.model.environment)
                .await
                .map_err(AttemptError::Final),
            ModelBackend::Fake => fake::answer(body).await.map_err(AttemptError::Final),
        }
    }

    /// As [`Self::exchange`], for a talk.
    async fn read_stream(
        &self,
        (remote, url): (&HostedModel, &Url),
        body: &str,
        heard: impl FnOnce(&HeaderMap),
        tell: &(dyn Fn(ReplyDelta) + Sync),
    ) -> Result<ModelAnswer, AttemptError> {
        let (head, rest) = remote.post_streaming(url, body).await?;
        heard(&head.headers);
        let is_forbidden = head.status == StatusCode::FORBIDDEN;
        let answer = remote.read_stream(body, head, rest, tell).await;
        if is_forbidden {
            self.probe_key(remote).await?;
        }
        answer
    }

    /// Tells the limits what a request cost.
    fn record_usage(
        &self,
        answer: ModelAnswer,
        body: &str,
        mut ticket: RatePermit<'_>,
    ) -> ModelAnswer {
        self.queue.record_usage(body.len(), answer.usage);
        ticket.record_usage(answer.usage);
        answer
    }

    /// A 403 may be about the key, or about one record that a filter or a firewall dislikes. This
    /// halts in the first case only.
    async fn probe_key(&self, remote: &HostedModel) -> Result<(), FatalError> {
        let refused = Instant::now();
        let mut vouched = self.account.key_verified_at.lock().await;
        self.account.throttle.check_fatal_error()?;
        if vouched.is_none_or(|sent| sent < refused) {
            let sent = Instant::now();
            match remote.send_test_call().await {
                Err(AttemptError::Final(CallError::Fatal(halt))) => {
                    return Err(self.account.throttle.set_fatal_error(halt));
                }
                _ => *vouched = Some(sent),
            }
        }
        Ok(())
    }
}

async fn with_latency(
    exchange: impl Future<Output = Result<ModelAnswer, AttemptError>>,
) -> Result<ModelAnswer, AttemptError> {
    let (sent, answer) = (Instant::now(), exchange.await?);
    Ok(ModelAnswer { latency_ms: sent.elapsed().as_millis().try_into().ok(), ..answer })
}
