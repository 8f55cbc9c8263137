//! One model on one server: its requests, its replies and the exchanges between them.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use tokio::time::Instant;

use super::call::{Answer, Fault, Format, Halt, Question};
use super::delivery::Failure;
use super::http::{self, Connections, DEFAULT_TIMEOUT, Response};
use super::model::{Model, Params};
use super::protocol::{self, Exchange, Scope};
use super::server::Server;
use super::vendor::Service;

pub(super) struct Remote {
    pub(super) server: Arc<Server>,
    pub(super) service: &'static Service,
    pub(super) model: Arc<Model>,
    /// Where calls go.
    pub(super) url: Url,
    headers: HeaderMap,
    connections: Arc<Connections>,
}

impl Remote {
    pub(super) fn new(
        model: Arc<Model>,
        service: &'static Service,
        server: Arc<Server>,
        connections: Arc<Connections>,
    ) -> Self {
        let url = server.url(&service.protocol.path(&model, &server));
        let mut headers = server.headers.clone();
        headers.extend(service.protocol.header(&model));
        Self { server, service, model, url, headers, connections }
    }

    pub(super) fn body(&self, question: &Question) -> String {
        protocol::body(&self.model, self.service, &self.server, question)
    }

    /// Reads the reply to a call.
    pub(super) fn read(&self, response: &Response) -> Result<Answer, Failure> {
        Exchange { remote: self, response, scope: Scope::Call }.read()
    }

    /// Reads the refusal of a request that is about the account, and not about one record.
    pub(super) fn failure(&self, response: &Response) -> Failure {
        Exchange { remote: self, response, scope: Scope::Account }.failure()
    }

    /// Only the server's own origin is given the key.
    pub(super) async fn builder(&self, method: Method, url: Url) -> Result<RequestBuilder, Halt> {
        let is_ours = |base: &Url| {
            (url.scheme(), url.host_str(), url.port())
                == (base.scheme(), base.host_str(), base.port())
        };
        let (is_ours, client) = (
            is_ours(&self.server.base),
            self.connections.client(&url, &self.model.environment).await?,
        );
        let request = client.request(method, url);
        if !is_ours {
            return Ok(request);
        }
        let mut headers = self.headers.clone();
        if let Some(token) = &self.server.token {
            headers.insert(&token.header, token.value(&self.server).await?);
        }
        Ok(request.headers(headers))
    }

    pub(super) fn timeout(&self) -> Duration {
        self.model.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) async fn exchange(&self, request: RequestBuilder) -> Result<Response, Failure> {
        http::exchange(&self.server, request, self.timeout()).await
    }

    pub(super) async fn post(&self, body: &str) -> Result<Response, Failure> {
        self.call(&self.url, body, |request| self.exchange(request), |it| it.status).await
    }

    /// As [`Self::post`], but leaves the reply's body unread.
    pub(super) async fn open(
        &self,
        url: &Url,
        body: &str,
    ) -> Result<(Response, reqwest::Response), Failure> {
        let send = |request| http::within(self.timeout(), http::send(&self.server, request));
        self.call(url, body, send, |(head, _)| head.status).await
    }

    /// Makes one call, or two if the first meets a token that ran out before its time.
    async fn call<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        url: &Url,
        body: &str,
        send: impl Fn(RequestBuilder) -> F,
        status: fn(&T) -> StatusCode,
    ) -> Result<T, Failure> {
        let request = || async {
            let request = self.builder(Method::POST, url.clone()).await?;
            Ok::<_, Halt>(request.header(CONTENT_TYPE, "application/json").body(body.to_owned()))
        };
        let (first, sent) = (request().await?, Instant::now());
        let response = send(first).await?;
        match &self.server.token {
            Some(token) if status(&response) == StatusCode::UNAUTHORIZED => {
                token.expire(sent).await;
                send(request().await?).await
            }
            _ => Ok(response),
        }
    }

    /// Finds out whether the key opens the model, with a call that holds nothing of any record.
    pub(super) async fn probe(&self) -> Result<(), Failure> {
        let model = Model {
            params: Params { max_tokens: Some(16), ..Params::default() },
            vendor_params: Default::default(),
            ..Model::clone(&self.model)
        };
        let question = Question::plain("Say OK.", Format::Text);
        let response =
            self.post(&protocol::body(&model, self.service, &self.server, &question)).await?;
        match self.read(&response) {
            _ if response.status == StatusCode::FORBIDDEN => Err(self.failure(&response)),
            // The server has looked past the key.
            Ok(_) | Err(Failure::Final(Fault::Rejected(_)) | Failure::RateLimited { .. }) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// As [`Self::probe`], but at no cost where the vendor offers a way.
    pub(super) async fn verify(&self) -> Result<(), Failure> {
        if let Some(path) = self.service.key_check {
            let request = self.builder(Method::GET, self.server.url(path)).await?;
            let response = self.exchange(request).await?;
            // A key that is restricted to some scopes may be good for calls all the same.
            let is_restricted = String::from_utf8_lossy(&response.body).contains("scope");
            match response.status {
                status if status.is_success() => return Ok(()),
                StatusCode::UNAUTHORIZED if !is_restricted => return Err(self.failure(&response)),
                _ => {}
            }
        }
        self.probe().await
    }
}
