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

pub(crate) use self::relay::Attempt;
use super::call::{Answer, Fault, Halt, Question, Request};
use super::delivery::{Delivery, Failure, NoSlots, Slots};
#[cfg(feature = "embedded")]
use super::embedded::{self, Runner, Source};
use super::http::Connections;
use super::limits::{Lane, Throttle, Ticket};
use super::model::Model;
use super::remote::Remote;
use super::server::Server;
use super::talk::{Delta, Talk, Turn};
use super::vendor::{Access, Service};
use super::{fake, protocol};
use crate::digest::Digest;
use crate::vendors::notice::{Notice, NoticeSink};

/// Lives for one run.
#[derive(Clone)]
pub(crate) struct Transport(Arc<Shared>);

#[derive(Clone, Copy)]
pub(crate) enum Keys {
    Needed,
    /// Other machines make the calls, but for those that are too large to travel.
    Optional,
    /// Its clients will only write requests.
    Unused,
}

struct Shared {
    keys: Keys,
    notices: NoticeSink,
    stop: CancellationToken,
    connections: Arc<Connections>,
    #[cfg(feature = "embedded")]
    embedded: Runner,
    /// The project's `endpoints` by name, so that each runs its `auth` command once.
    endpoints: Mutex<HashMap<String, Arc<Server>>>,
    /// By server and key, then model, because vendors limit each model of each account apart.
    accounts: Mutex<HashMap<(Digest, String), Arc<Account>>>,
}

struct Account {
    throttle: Throttle,
    /// For requests that are not calls, which have limits of their own.
    errands: Throttle,
    /// When the last probe that found the key good was sent.
    vouched: tokio::sync::Mutex<Option<Instant>>,
}

/// One action's way to its model.
#[derive(Clone)]
pub(crate) struct Client {
    shared: Arc<Shared>,
    model: Arc<Model>,
    endpoint: String,
    route: Route,
    account: Arc<Account>,
    lane: Arc<Lane>,
}

#[derive(Clone)]
enum Route {
    Remote(Arc<Remote>),
    #[cfg(feature = "embedded")]
    Embedded(Source),
    Fake,
}

impl Transport {
    /// Once `stop` is cancelled, waits end and nothing new is sent. Requests in flight finish.
    pub(crate) fn new(notices: NoticeSink, stop: CancellationToken) -> Self {
        let (connections, endpoints, accounts) = Default::default();
        Self(Arc::new(Shared {
            keys: Keys::Needed,
            #[cfg(feature = "embedded")]
            embedded: Runner::new(notices.clone(), stop.clone()),
            notices,
            stop,
            connections,
            endpoints,
            accounts,
        }))
    }

    /// For a new transport.
    pub(crate) fn with_keys(mut self, keys: Keys) -> Self {
        Arc::get_mut(&mut self.0).expect("it has no client yet").keys = keys;
        self
    }

    /// Connects to nothing and loads nothing.
    pub(crate) fn client(&self, model: &Model) -> anyhow::Result<Client> {
        let model = Arc::new(model.clone());
        let mut name = model.provider.clone();
        let (mut endpoint, mut account) = (name.clone(), Digest::default());
        let route = match model.vendor.access() {
            Access::Http(service) => {
                let server = self.server(&model, service)?;
                (name, account) =
                    (format!("{} at {}", model.name, server.name()), server.account());
                let remote =
                    Remote::new(model.clone(), service, server, self.0.connections.clone());
                endpoint = remote.server.public_url(&remote.url);
                Route::Remote(Arc::new(remote))
            }
            #[cfg(feature = "embedded")]
            Access::Embedded => Route::Embedded(Source::find(&model.root, &model.name)?),
            #[cfg(not(feature = "embedded"))]
            Access::Embedded => return Err(super::model::no_embedded().into()),
            Access::Fake => Route::Fake,
        };
        let throttle = || Throttle::new(name.clone(), self.0.notices.clone());
        let new = || Account { throttle: throttle(), errands: throttle(), vouched: None.into() };
        let mut accounts = self.0.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let account = accounts.entry((account, model.name.clone()));
        let account = account.or_insert_with(|| Arc::new(new())).clone();
        account.throttle.keep_to(model.rate_limit);
        let lane = Arc::new(Lane::new(model.params.max_tokens));
        Ok(Client { shared: self.0.clone(), model, endpoint, route, account, lane })
    }

    fn server(&self, model: &Model, service: &Service) -> anyhow::Result<Arc<Server>> {
        let variable = |name: &str| model.variable(name);
        let locate = || Server::locate(model, service, variable);
        let server = Arc::new(match self.0.keys {
            Keys::Needed => Server::find(model, service, variable)?,
            Keys::Optional => Server::find(model, service, variable).or_else(|_| locate())?,
            Keys::Unused => locate()?,
        });
        let Some(endpoint) = &model.endpoint else { return Ok(server) };
        let mut endpoints = self.0.endpoints.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(endpoints.entry(endpoint.name.clone()).or_insert(server).clone())
    }

    /// Tries each key on its server, and says what is wrong with every one that does not work.
    pub(crate) async fn verify<'a>(
        &self,
        models: impl IntoIterator<Item = &'a Model>,
    ) -> anyhow::Result<Vec<Halt>> {
        let mut clients: Vec<Client> = Vec::new();
        for model in models {
            let client = self.client(model)?;
            if !clients.iter().any(|known| known.shares_limits(&client)) {
                clients.push(client);
            }
        }
        let checks = clients.iter().filter_map(|client| {
            let remote = client.remote()?;
            let name = format!("{} at {}", client.model.name, remote.server.name());
            Some(async move {
                match client.persist(|| remote.verify()).await {
                    Ok(()) => (self.0.notices)(Notice::Note(format!("Verified access to {name}"))),
                    Err(Fault::Halt(halt)) => return Some(halt),
                    Err(Fault::Rejected(reason) | Fault::Exhausted(reason)) => {
                        let message = format!("cannot verify access to {name}: {reason}");
                        let hint = "try again, or run without `--verify-keys`";
                        return Some(Halt::misconfigured(message, hint));
                    }
                    Err(Fault::Stopped) => {}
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

impl Client {
    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn shares_limits(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.account, &other.account)
    }

    /// Whether calls of this client are waiting for a rate limit.
    pub(crate) fn is_held(&self) -> bool {
        self.lane.front.try_lock().is_err()
    }

    pub(crate) fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub(super) async fn sleep(&self, time: std::time::Duration) -> Result<(), Fault> {
        self.shared.stop.run_until_cancelled(tokio::time::sleep(time)).await.ok_or(Fault::Stopped)
    }

    /// `None` for a model that runs in this process.
    pub(super) fn remote(&self) -> Option<&Remote> {
        match &self.route {
            Route::Remote(remote) => Some(remote),
            _ => None,
        }
    }

    /// The same question always gives the same request.
    pub(crate) fn request(&self, question: &Question) -> Request {
        let body = match &self.route {
            Route::Remote(remote) => remote.body(question),
            #[cfg(feature = "embedded")]
            Route::Embedded(_) => embedded::body(&self.model, question),
            Route::Fake => fake::body(question),
        };
        Request { endpoint: self.endpoint.clone(), body }
    }

    /// The slot of the request that was answered comes back with the answer.
    pub(crate) async fn send<S: Slots>(
        &self,
        request: &Request,
        slots: &S,
    ) -> Result<(Answer, S::Slot), Fault> {
        let delivery = self.delivery(&self.account.throttle, &self.lane, request.body.len());
        let (answer, retries, slot) =
            delivery.run(slots, |ticket| self.attempt(&request.body, ticket)).await?;
        Ok((Answer { retries: answer.retries + retries, ..answer }, slot))
    }

    /// The same talk always gives the same request.
    pub(crate) fn talk_request(&self, talk: &Talk) -> Request {
        let Some(remote) = self.remote() else {
            return Request { endpoint: self.endpoint.clone(), body: fake::talk_body(talk) };
        };
        let endpoint = remote.server.public_url(&remote.talk_url(talk.streams));
        Request { endpoint, body: protocol::talk::body(remote, talk) }
    }

    /// As [`Self::send`]. The answer's text is a [`Turn`], as JSON.
    pub(crate) async fn send_talk<S: Slots>(
        &self,
        request: &Request,
        slots: &S,
        on_delta: &(dyn Fn(Delta) + Sync),
    ) -> Result<(Answer, S::Slot), Fault> {
        self.model.check_talk(None).map_err(|error| Fault::Halt(error.into()))?;
        let Some(remote) = self.remote() else {
            let (answer, slot) = self.send(request, slots).await?;
            Turn::of(&answer).tell(on_delta);
            return Ok((answer, slot));
        };
        let (url, body) = (&remote.talk_url(request.endpoint != self.endpoint), &*request.body);
        let has_told = &AtomicBool::new(false);
        let tell = &|delta: Delta| {
            has_told.store(true, Relaxed);
            on_delta(delta);
        };
        let delivery = self.delivery(&self.account.throttle, &self.lane, body.len());
        let attempts = delivery.run(slots, |ticket| async move {
            if has_told.swap(false, Relaxed) {
                on_delta(Delta::Restart);
            }
            let heard = |headers: &HeaderMap| ticket.note_headers(headers);
            let answer = timed(self.hear((remote, url), body, heard, tell)).await?;
            Ok(self.note(answer, body, ticket))
        });
        let (answer, retries, slot) = attempts.await?;
        Ok((Answer { retries, ..answer }, slot))
    }

    /// Retries a request that is not a call as a call would be.
    pub(super) async fn persist<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let lane = Lane::new(None);
        let delivery = self.delivery(&self.account.errands, &lane, 0);
        Ok(delivery.run(&NoSlots, |_| attempt()).await?.0)
    }

    fn delivery<'a>(
        &'a self,
        throttle: &'a Throttle,
        lane: &'a Lane,
        bytes: usize,
    ) -> Delivery<'a> {
        Delivery { retry: &self.model.retry, throttle, lane, bytes, stop: &self.shared.stop }
    }

    async fn attempt(&self, body: &str, ticket: Ticket<'_>) -> Result<Answer, Failure> {
        let answer = timed(self.exchange(body, |headers| ticket.note_headers(headers))).await?;
        Ok(self.note(answer, body, ticket))
    }

    async fn exchange(
        &self,
        body: &str,
        heard: impl FnOnce(&HeaderMap),
    ) -> Result<Answer, Failure> {
        match &self.route {
            Route::Remote(remote) => {
                let response = remote.post(body).await?;
                heard(&response.headers);
                let answer = remote.read(&response);
                if response.status == StatusCode::FORBIDDEN {
                    self.vouch(remote).await?;
                }
                answer
            }
            #[cfg(feature = "embedded")]
            Route::Embedded(source) => self
                .shared
                .embedded
                .answer(source, body, &self.model.environment)
                .await
                .map_err(Failure::Final),
            Route::Fake => fake::answer(body).await.map_err(Failure::Final),
        }
    }

    /// As [`Self::exchange`], for a talk.
    async fn hear(
        &self,
        (remote, url): (&Remote, &Url),
        body: &str,
        heard: impl FnOnce(&HeaderMap),
        tell: &(dyn Fn(Delta) + Sync),
    ) -> Result<Answer, Failure> {
        let (head, rest) = remote.open(url, body).await?;
        heard(&head.headers);
        let is_forbidden = head.status == StatusCode::FORBIDDEN;
        let answer = remote.hear(body, head, rest, tell).await;
        if is_forbidden {
            self.vouch(remote).await?;
        }
        answer
    }

    /// Tells the limits what a request cost.
    fn note(&self, answer: Answer, body: &str, mut ticket: Ticket<'_>) -> Answer {
        self.lane.learn(body.len(), answer.usage);
        ticket.note_usage(answer.usage);
        answer
    }

    /// A 403 may be about the key, or about one record that a filter or a firewall dislikes. This
    /// halts in the first case only.
    async fn vouch(&self, remote: &Remote) -> Result<(), Halt> {
        let refused = Instant::now();
        let mut vouched = self.account.vouched.lock().await;
        self.account.throttle.check()?;
        if vouched.is_none_or(|sent| sent < refused) {
            let sent = Instant::now();
            match remote.probe().await {
                Err(Failure::Final(Fault::Halt(halt))) => {
                    return Err(self.account.throttle.halt(halt));
                }
                _ => *vouched = Some(sent),
            }
        }
        Ok(())
    }
}

async fn timed(exchange: impl Future<Output = Result<Answer, Failure>>) -> Result<Answer, Failure> {
    let (sent, answer) = (Instant::now(), exchange.await?);
    Ok(Answer { latency_ms: sent.elapsed().as_millis().try_into().ok(), ..answer })
}
