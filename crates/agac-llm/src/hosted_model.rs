//! One model on one HTTP server. It builds authenticated requests and posts them. Retries and rate
//! limits are left to the caller.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use tokio::time::Instant;

use crate::attempt_error::AttemptError;
use crate::call::FatalError;
use crate::http::{self, ConnectionPools, DEFAULT_TIMEOUT, VendorResponse};
use crate::model::Model;
use crate::server::VendorServer;
use crate::vendor::VendorService;

pub(super) struct HostedModel {
    pub(super) server: Arc<VendorServer>,
    pub(super) service: &'static VendorService,
    pub(super) model: Arc<Model>,
    /// The URL to which calls are posted.
    pub(super) url: Url,
    /// The server's headers, plus any that the protocol needs.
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

    /// Starts a request. Credentials are attached only if `url` is on the server's own origin.
    pub(super) async fn request_builder(
        &self,
        method: Method,
        url: Url,
    ) -> Result<RequestBuilder, FatalError> {
        let base = &self.server.base_url;
        let is_same_origin = url.scheme() == base.scheme()
            && url.host_str() == base.host_str()
            && url.port() == base.port();
        let client = self.connections.client(&url, &self.model.environment).await?;
        let request = client.request(method, url);
        if !is_same_origin {
            return Ok(request);
        }
        let mut headers = self.headers.clone();
        if let Some(token) = &self.server.token {
            let value = token.header_value(|text| self.server.redact(text)).await?;
            headers.insert(&token.header, value);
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

    /// Posts a call and reads the whole reply, whatever its status.
    pub(super) async fn post(&self, body: &str) -> Result<VendorResponse, AttemptError> {
        self.post_with_token_refresh(
            &self.url,
            body,
            |request| self.send_and_read(request),
            |response| response.status,
        )
        .await
    }

    /// Posts a call like [`Self::post`], but leaves the reply's body unread.
    pub(super) async fn post_streaming(
        &self,
        url: &Url,
        body: &str,
    ) -> Result<(VendorResponse, reqwest::Response), AttemptError> {
        let send = |request| http::with_timeout(self.timeout(), http::send(&self.server, request));
        self.post_with_token_refresh(url, body, send, |(response, _)| response.status).await
    }

    /// Posts a call. If the server refuses a token that expired early, it posts once more with a
    /// new token.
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
        let first = request().await?;
        let sent_at = Instant::now();
        let response = send(first).await?;
        match &self.server.token {
            Some(token) if status(&response) == StatusCode::UNAUTHORIZED => {
                token.expire(sent_at).await;
                send(request().await?).await
            }
            _ => Ok(response),
        }
    }
}
