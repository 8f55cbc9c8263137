//! Sends the requests for an API's pages. It fills in environment variables, retries when the
//! server asks for that, and refuses a redirect or a link that could send the user's API keys to
//! another server.

use std::sync::LazyLock;
use std::time::Duration;

use agac_base::environment::Environment;
use agac_base::secret::is_secret_name;
use regex::{Captures, Regex};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url, redirect};

use super::source::ApiSource;
use crate::input::InputReadError;

pub(super) const CHECK_REQUEST_HINT: &str =
    "check `url`, `query` and `headers` in `defaults.data_source`";

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REDIRECTS: usize = 10;
/// The maximum number of requests for one page, if the server keeps answering with `Retry-After`.
const MAX_ATTEMPTS: u32 = 5;
const MAX_RETRY_WAIT: Duration = Duration::from_secs(120);

/// Any text of at least this length may be an API key.
const MIN_KEY_BYTES: usize = 20;
/// Text of at least this length may be an API key if it mixes letters and digits.
const MIN_MIXED_KEY_BYTES: usize = 8;

static ENV_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)\}").expect("the pattern is valid"));

/// A request with its variables filled in.
pub(super) struct ApiInputRequest {
    /// The address of the first page.
    pub(super) first_url: Url,
    pub(super) headers: HeaderMap,
    /// Whether the request may contain a secret. If so, it is sent only to the origin of
    /// `first_url`.
    has_key: bool,
    client: Client,
}

impl ApiInputRequest {
    pub(super) fn new(source: &ApiSource) -> Result<Self, InputReadError> {
        let first_url = source.expanded_url()?;
        let has_key = source.may_hold_key(&first_url);
        let client = build_client(first_url.clone(), has_key, &source.environment)?;
        Ok(Self { first_url, headers: source.expanded_headers()?, has_key, client })
    }

    /// Returns the value of a query parameter in `first_url`, if it is a number.
    pub(super) fn numeric_parameter(&self, name: &str) -> Option<u64> {
        let (_, value) = self.first_url.query_pairs().find(|(other, _)| other == name)?;
        value.parse().ok()
    }

    /// Whether `text` contains a word from a header's value, or the value of a query parameter that
    /// is named like an API key.
    pub(super) fn is_key_exposed_in(&self, text: &str) -> bool {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok());
        let mut words = headers.flat_map(str::split_whitespace);
        let mut keys = self.first_url.query_pairs().filter(|(name, _)| is_secret_name(name));
        words.any(|word| text.contains(word)) || keys.any(|(_, key)| text.contains(&*key))
    }

    /// Returns `first_url` with the query parameter `name` set to `value`.
    pub(super) fn url_with_parameter(&self, name: &str, value: &str) -> Url {
        let others = self.first_url.query_pairs().filter(|(other, _)| other != name);
        let mut url = self.first_url.clone();
        url.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
        url
    }

    /// Returns the address that a link on the page at `base` leads to. It fails if the request may
    /// not be sent there.
    pub(super) fn resolve_link(&self, base: &Url, link: &str) -> Result<Url, InputReadError> {
        let hint = "name a `cursor` or a `page_parameter` in `defaults.data_source`, or set `max_pages: 1`";
        let url = base.join(link).ok().filter(is_web_address);
        let mut url =
            url.ok_or_else(|| InputReadError::new(None, "the next page has no web address", hint))?;
        if !is_allowed_destination(&self.first_url, self.has_key, &url) {
            let cause = format!(
                "the next page is on another server, {}, which is not sent this request's keys",
                url.origin().ascii_serialization()
            );
            return Err(InputReadError::new(
                None,
                cause,
                format!("write that server in `url`, {hint}"),
            ));
        }
        if url.origin() == self.first_url.origin() {
            self.add_keys(&mut url);
        }
        Ok(url)
    }

    /// Copies the login and the keys of the first address into `url`. Servers leave them out of
    /// their links, but still require them.
    fn add_keys(&self, url: &mut Url) {
        for (name, value) in self.first_url.query_pairs() {
            if is_secret_name(&name) && url.query_pairs().all(|(other, _)| other != name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        // These fail only on an address that has no host.
        let _ = url.set_username(self.first_url.username());
        let _ = url.set_password(self.first_url.password());
    }

    /// Requests a page, and fails unless the status is a success.
    pub(super) async fn get(&self, url: &Url) -> Result<Response, InputReadError> {
        let mut headers = self.headers.clone();
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let mut attempts = 1;
        loop {
            let sent = self.client.get(url.clone()).headers(headers.clone()).send().await;
            let response = sent.map_err(connection_error)?;
            match wait_before_retry(&response) {
                Some(wait) if attempts < MAX_ATTEMPTS => tokio::time::sleep(wait).await,
                _ => return check_status(response),
            }
            attempts += 1;
        }
    }
}

impl ApiSource {
    /// Whether the request may hold a secret. Any header or variable may be one, as may a login or
    /// a parameter that is named like a key.
    fn may_hold_key(&self, url: &Url) -> bool {
        let mut configured_values = self.query.iter().map(|(_, value)| value).chain([&self.url]);
        !self.headers.is_empty()
            || configured_values.any(|text| ENV_VARIABLE.is_match(text))
            || !url.username().is_empty()
            || url.password().is_some()
            || url.query_pairs().any(|(name, _)| is_secret_name(&name))
    }

    pub(super) fn expanded_url(&self) -> Result<Url, InputReadError> {
        let url = Url::parse(&expand_env_variables(&self.url, &self.environment)?).ok();
        let mut url = url.filter(is_web_address).ok_or_else(|| {
            InputReadError::new(
                None,
                "this is not a web address",
                "start `url` with https:// or http://",
            )
        })?;
        for (name, value) in &self.query {
            url.query_pairs_mut()
                .append_pair(name, &expand_env_variables(value, &self.environment)?);
        }
        Ok(url)
    }

    pub(super) fn expanded_headers(&self) -> Result<HeaderMap, InputReadError> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let value = expand_env_variables(value, &self.environment)?;
            let header_error = || {
                let cause = format!("the header `{name}` cannot be sent");
                InputReadError::new(
                    None,
                    cause,
                    "a header's name has no spaces, and its value is one line",
                )
            };
            let value = HeaderValue::from_str(value.trim()).map_err(|_| header_error())?;
            let name = name.parse::<HeaderName>().map_err(|_| header_error())?;
            headers.append(name, value);
        }
        Ok(headers)
    }
}

fn is_web_address(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn expand_env_variables(text: &str, environment: &Environment) -> Result<String, InputReadError> {
    let mut unset_name = None;
    let expanded = ENV_VARIABLE.replace_all(text, |found: &Captures| {
        environment.get(&found[1]).unwrap_or_else(|| {
            unset_name = Some(found[1].to_owned());
            String::new()
        })
    });
    if let Some(name) = unset_name {
        let hint = "set it in the environment or in .env";
        return Err(InputReadError::new(None, format!("`{name}` is not set"), hint));
    }
    Ok(expanded.into_owned())
}

/// Whether a redirect or a link to `next` may be followed. A key must not reach a server that the
/// user did not name.
fn is_allowed_destination(first_url: &Url, has_key: bool, next: &Url) -> bool {
    next.origin() == first_url.origin() || (!has_key && !would_leak_key(first_url, next))
}

/// Whether `next` repeats a part of `first_url` that looks like a key. An id in a path that the
/// server has rewritten, as in the link to a download, does not count.
fn would_leak_key(first_url: &Url, next: &Url) -> bool {
    let is_https_upgrade = next.scheme() == "https"
        && next.host() == first_url.host()
        && next.port() == first_url.port();
    let may_be_key = |text: &str| {
        let has_letter = text.contains(char::is_alphabetic);
        let is_mixed = has_letter && text.contains(char::is_numeric);
        text.len() >= MIN_KEY_BYTES || (text.len() >= MIN_MIXED_KEY_BYTES && is_mixed)
    };
    let is_repeated = |text: &str| {
        next.as_str().contains(text) || next.query_pairs().any(|(_, value)| value.contains(text))
    };
    let mut parameters =
        first_url.query_pairs().map(|(name, value)| if value.is_empty() { name } else { value });
    let is_in_query = parameters.any(|text| may_be_key(&text) && is_repeated(&text));
    let is_in_path =
        agac_base::secret::looks_like_secret(first_url.path()) && is_repeated(first_url.path());
    !is_https_upgrade && (is_in_query || is_in_path)
}

fn build_client(
    first_url: Url,
    has_key: bool,
    environment: &Environment,
) -> Result<Client, InputReadError> {
    let is_local = matches!(first_url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let policy = redirect::Policy::custom(move |attempt| {
        let is_allowed = is_allowed_destination(&first_url, has_key, attempt.url());
        if is_allowed && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut client = agac_base::http_client::builder(environment)
        .map_err(|error| {
            let hint = "name a bundle of CA certificates in `SSL_CERT_FILE`";
            InputReadError::new(None, format!("cannot set up HTTPS: {error}"), hint)
        })?
        .redirect(policy)
        .referer(false)
        .read_timeout(IDLE_TIMEOUT)
        .connect_timeout(IDLE_TIMEOUT)
        .timeout(REQUEST_TIMEOUT);
    if is_local {
        client = client.no_proxy();
    }
    client.build().map_err(connection_error)
}

/// Returns the wait that a busy server asks for, unless that is too long.
fn wait_before_retry(response: &Response) -> Option<Duration> {
    let busy_statuses = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE];
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?;
    let wait = Duration::from_secs(seconds);
    (busy_statuses.contains(&response.status()) && wait <= MAX_RETRY_WAIT).then_some(wait)
}

fn check_status(response: Response) -> Result<Response, InputReadError> {
    let hint = match response.status() {
        status if status.is_success() => return Ok(response),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "check the key in `defaults.data_source.headers`"
        }
        status if status.is_redirection() => {
            "write the final address in `url`; headers and keys are not sent on to another server"
        }
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            "run again later"
        }
        _ => CHECK_REQUEST_HINT,
    };
    Err(InputReadError::new(None, format!("the server answered {}", response.status()), hint))
}

/// Describes a failed request by its innermost cause, without the address, which may hold a key.
pub(super) fn connection_error(error: reqwest::Error) -> InputReadError {
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let hint =
        "check that the server is up and `defaults.data_source.url` is right, then run again";
    InputReadError::new(None, format!("no answer: {cause}"), hint)
}
