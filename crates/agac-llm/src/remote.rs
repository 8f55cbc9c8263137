//! One model on one server: its requests, its replies and the exchanges between them.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use tokio::time::Instant;

use super::call::{CallError, FatalError, ModelAnswer, ModelQuery, RequestedFormat};
use super::delivery::AttemptError;
use super::http::{self, ConnectionPools, DEFAULT_TIMEOUT, VendorResponse};
use super::model::{GenerationParams, Model};
use super::protocol::{self, RequestScope, ResponseParser};
use super::server::VendorServer;
use super::vendor::VendorService;

pub(super) struct HostedModel {
    pub(super) server: Arc<VendorServer>,
    pub(super) service: &'static VendorService,
    pub(super) model: Arc<Model>,
    /// Where calls go.
    pub(super) url: Url,
    headers: HeaderMap,
    connections: Arc<ConnectionPools>,
}

impl HostedModel {
    pub(super) fn new(
        model: Arc<Model>,
        service: &'static VendorService,
        server: Arc<VendorServer>,
        connections: Arc<ConnectionPools>,
    ) -> Self {
        let url = server.url(&service.protocol.call_path(&model, &server));
        let mut headers = server.headers.clone();
        headers.extend(service.protocol.version_header(&model));
        Self { server, service, model, url, headers, connections }
    }

    pub(super) fn request_body(&self, question: &ModelQuery) -> String {
        protocol::request_body(&self.model, self.service, &self.server, question)
    }

    /// Reads the reply to a call.
    pub(super) fn parse_answer(
        &self,
        response: &VendorResponse,
    ) -> Result<ModelAnswer, AttemptError> {
        ResponseParser { remote: self, response, scope: RequestScope::Call }.parse_answer()
    }

    /// Reads the refusal of a request that is about the account, and not about one record.
    pub(super) fn parse_account_error(&self, response: &VendorResponse) -> AttemptError {
        ResponseParser { remote: self, response, scope: RequestScope::Account }.parse_error()
    }

    /// Only the server's own origin is given the key.
    pub(super) async fn request_builder(
        &self,
        method: Method,
        url: Url,
    ) -> Result<RequestBuilder, FatalError> {
        let is_ours = |base: &Url| {
            (url.scheme(), url.host_str(), url.port())
                == (base.scheme(), base.host_str(), base.port())
        };
        let (is_ours, client) = (
            is_ours(&self.server.base_url),
            self.connections.client(&url, &self.model.environment).await?,
        );
        let request = client.request(method, url);
        if !is_ours {
            return Ok(request);
        }
        let mut headers = self.headers.clone();
        if let Some(token) = &self.server.token {
            headers.insert(&token.header, token.header_value(&self.server).await?);
        }
        Ok(request.headers(headers))
    }

    pub(super) fn timeout(&self) -> Duration {
        self.model.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) async fn send_and_read(
        &self,
        request: RequestBuilder,
    ) -> Result<VendorResponse, AttemptError> {
        http::send_and_read(&self.server, request, self.timeout()).await
    }

    pub(super) async fn post(&self, body: &str) -> Result<VendorResponse, AttemptError> {
        self.post_with_token_refresh(
            &self.url,
            body,
            |request| self.send_and_read(request),
            |it| it.status,
        )
        .await
    }

    /// As [`Self::post`], but leaves the reply's body unread.
    pub(super) async fn post_streaming(
        &self,
        url: &Url,
        body: &str,
    ) -> Result<(VendorResponse, reqwest::Response), AttemptError> {
        let send = |request| http::with_timeout(self.timeout(), http::send(&self.server, request));
        self.post_with_token_refresh(url, body, send, |(head, _)| head.status).await
    }

    /// Makes one call, or two if the first meets a token that ran out before its time.
    async fn post_with_token_refresh<T, F: Future<Output = Result<T, AttemptError>>>(
        &self,
        url: &Url,
        body: &str,
        send: impl Fn(RequestBuilder) -> F,
        status: fn(&T) -> StatusCode,
    ) -> Result<T, AttemptError> {
        let request = || async {
            let request = self.request_builder(Method::POST, url.clone()).await?;
            Ok::<_, FatalError>(
                request.header(CONTENT_TYPE, "application/json").body(body.to_owned()),
            )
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
    pub(super) async fn send_test_call(&self) -> Result<(), AttemptError> {
        let model = Model {
            params: GenerationParams { max_tokens: Some(16), ..GenerationParams::default() },
            vendor_params: Default::default(),
            ..Model::clone(&self.model)
        };
        let question = ModelQuery::from_prompt("Say OK.", RequestedFormat::Text);
        let response = self
            .post(&protocol::request_body(&model, self.service, &self.server, &question))
            .await?;
        match self.parse_answer(&response) {
            _ if response.status == StatusCode::FORBIDDEN => {
                Err(self.parse_account_error(&response))
            }
            // The server has looked past the key.
            Ok(_)
            | Err(AttemptError::Final(CallError::Rejected(_)) | AttemptError::RateLimited { .. }) => {
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }

    /// As [`Self::probe`], but at no cost where the vendor offers a way.
    pub(super) async fn verify_key(&self) -> Result<(), AttemptError> {
        if let Some(path) = self.service.key_check_path {
            let request = self.request_builder(Method::GET, self.server.url(path)).await?;
            let response = self.send_and_read(request).await?;
            // A key that is restricted to some scopes may be good for calls all the same.
            let is_restricted = String::from_utf8_lossy(&response.body).contains("scope");
            match response.status {
                status if status.is_success() => return Ok(()),
                StatusCode::UNAUTHORIZED if !is_restricted => {
                    return Err(self.parse_account_error(&response));
                }
                _ => {}
            }
        }
        self.send_test_call().await
    }
}
