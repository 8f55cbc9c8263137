//! Input from one HTTP GET, kept on disk so that later runs see the same rows.

use std::fs;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::{Captures, Regex};
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue, LINK};
use reqwest::{Client, Response, StatusCode, Url, redirect};

use super::decoded::Decoded;
use super::{Error, Fault, InputFile, Listing, json};
use crate::digest::Hasher;

const FILE_NAME: &str = "api.json";
const MAX_BYTES: usize = 1 << 30;
const SILENCE: Duration = Duration::from_secs(30);
const TOTAL: Duration = Duration::from_secs(600);
const MAX_REDIRECTS: usize = 10;
const CHECK: &str = "check `url`, `query` and `headers` in `defaults.data_source`";

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(\w+)\}").expect("the pattern is valid"));

/// The request as written. `${NAME}` stands for an environment variable.
#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) url: String,
    pub(crate) query: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    /// Whether an answer that is on disk is used again.
    pub(crate) cached: bool,
}

impl Api {
    /// The address without the parts that may hold a secret.
    pub(crate) fn shown(&self) -> String {
        let address = self.url.split(['?', '#']).next().unwrap_or_default();
        let Some((scheme, rest)) = address.split_once("://") else { return address.to_owned() };
        let login = rest.split('/').next().and_then(|host| host.rfind('@'));
        format!("{scheme}://{}", &rest[login.map_or(0, |at| at + 1)..])
    }

    /// The answer as a file in `folder`.
    pub(crate) async fn fetch(&self, folder: &Path) -> Result<Listing, Error> {
        self.listing(folder).await.map_err(|fault| fault.of(self.shown()))
    }

    async fn listing(&self, folder: &Path) -> Result<Listing, Fault> {
        let (url, headers) = (self.url()?, self.headers()?);
        let mut key = Hasher::new();
        key.part(url.as_str());
        for (name, value) in &headers {
            key.part(name).part(value);
        }
        let key = u128::from_be_bytes(key.finish().0) as u64;
        let path = folder.join(format!("{key:016x}.json"));
        let mut warnings = Vec::new();
        if self.cached && path.is_file() {
            warnings.push(format!(
                "the input is an earlier answer of {}; to ask again, delete agent_io/_remote_cache/ \
                 or set `cache: false` in `data_source`",
                self.shown()
            ));
        } else {
            let has_key = self.may_hold_key(&url);
            let response = get(url, headers, has_key).await?;
            let links = response.headers().get_all(LINK).iter().flat_map(HeaderValue::to_str);
            if links.into_iter().any(|link| link.replace('"', "").contains("rel=next")) {
                warnings.push(format!("{} has further pages; only this one is read", self.shown()));
            }
            let partial = path.with_extension("part");
            let saved = save(response, &partial, &path).await;
            let kept = saved.and_then(|()| fs::rename(&partial, &path).map_err(unwritable));
            // It may never have been made.
            kept.inspect_err(|_| drop(fs::remove_file(&partial)))?;
        }
        Ok(Listing { files: vec![InputFile { name: FILE_NAME.to_owned(), path }], warnings })
    }

    /// Any header or variable may be a key, as may a login or a parameter that is named like one.
    fn may_hold_key(&self, url: &Url) -> bool {
        let mut written = self.query.iter().map(|(_, value)| value).chain([&self.url]);
        !self.headers.is_empty()
            || written.any(|text| VARIABLE.is_match(text))
            || !url.username().is_empty()
            || url.password().is_some()
            || url.query_pairs().any(|(name, _)| crate::secret::is_named_as_one(&name))
    }

    fn url(&self) -> Result<Url, Fault> {
        let url = Url::parse(&expand(&self.url)?).ok();
        let mut url =
            url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Fault::new(
                    None,
                    "this is not a web address",
                    "start `url` with https:// or http://",
                )
            })?;
        for (name, value) in &self.query {
            url.query_pairs_mut().append_pair(name, &expand(value)?);
        }
        Ok(url)
    }

    fn headers(&self) -> Result<HeaderMap, Fault> {
        let headers = self.headers.iter().map(|(name, value)| {
            let value = HeaderValue::from_str(expand(value)?.trim()).ok();
            name.parse::<HeaderName>().ok().zip(value).ok_or_else(|| {
                let hint = "a header's name has no spaces, and its value is one line";
                Fault::new(None, format!("the header `{name}` cannot be sent"), hint)
            })
        });
        headers.collect()
    }
}

fn expand(text: &str) -> Result<String, Fault> {
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        std::env::var(&found[1])
            .inspect_err(|_| unset = Some(found[1].to_owned()))
            .unwrap_or_default()
    });
    unset.map_or(Ok(expanded.into_owned()), |name| {
        Err(Fault::new(
            None,
            format!("`{name}` is not set"),
            "set it in the environment or in .env",
        ))
    })
}

/// Whether a redirect repeats a part of the `first` address that looks like a key. An id in a path
/// that the server has rewritten is none, as in the link to a download.
fn hands_on_key(first: &Url, next: &Url) -> bool {
    let is_upgrade =
        next.scheme() == "https" && next.host() == first.host() && next.port() == first.port();
    let may_be_key = |text: &str| {
        let has_letter = text.contains(char::is_alphabetic);
        text.len() >= 20 || text.len() >= 8 && has_letter && text.contains(char::is_numeric)
    };
    let is_repeated = |text: &str| {
        next.as_str().contains(text) || next.query_pairs().any(|(_, value)| value.contains(text))
    };
    let mut parameters =
        first.query_pairs().map(|(name, value)| if value.is_empty() { name } else { value });
    let is_in_query = parameters.any(|text| may_be_key(&text) && is_repeated(&text));
    let is_in_path = crate::secret::is_plausible(first.path()) && is_repeated(first.path());
    !is_upgrade && (is_in_query || is_in_path)
}

async fn get(url: Url, mut headers: HeaderMap, has_key: bool) -> Result<Response, Fault> {
    // A key is not for a server that the user did not name.
    let first = url.clone();
    let policy = redirect::Policy::custom(move |attempt| {
        let is_allowed = attempt.url().origin() == first.origin()
            || !has_key && !hands_on_key(&first, attempt.url());
        if is_allowed && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let mut client = Client::builder()
        .user_agent(concat!("agac/", env!("CARGO_PKG_VERSION")))
        .redirect(policy)
        .referer(false)
        .read_timeout(SILENCE)
        .connect_timeout(SILENCE)
        .timeout(TOTAL);
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        client = client.no_proxy();
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
    let response = client.build().map_err(lost)?.get(url).headers(headers).send().await;
    let response = response.map_err(lost)?;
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
        _ => CHECK,
    };
    Err(Fault::new(None, format!("the server answered {}", response.status()), hint))
}

/// Writes the answer to `path`, and checks it, so that a login page is never kept as the input.
/// It gets the permissions of `replaced`.
async fn save(mut response: Response, path: &Path, replaced: &Path) -> Result<(), Fault> {
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(unwritable)?;
    let mut file = crate::permissions::create_replacement(path, replaced).map_err(unwritable)?;
    let mut size = 0;
    while let Some(bytes) = response.chunk().await.map_err(lost)? {
        size += bytes.len();
        if size.max(response.content_length().unwrap_or(0) as usize) > MAX_BYTES {
            let cause = format!("the answer is larger than {} GiB", MAX_BYTES >> 30);
            return Err(Fault::new(None, cause, "download it into agent_io/staging/ instead"));
        }
        file.write_all(&bytes).map_err(unwritable)?;
    }
    file.sync_all().map_err(unwritable)?;
    let mut has_rows = false;
    if size > 0 {
        json::read(Decoded::open(path, None)?, true, &mut |_| {
            has_rows = true;
            ControlFlow::Continue(())
        })?;
    }
    if has_rows { Ok(()) } else { Err(Fault::new(None, "the answer has no rows", CHECK)) }
}

fn lost(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&it| it.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let hint =
        "check that the server is up and `defaults.data_source.url` is right, then run again";
    Fault::new(None, format!("no answer: {cause}"), hint)
}

fn unwritable(error: std::io::Error) -> Fault {
    let hint = "check that agent_io/_remote_cache/ can be written, and that the disk has room";
    Fault::new(None, format!("the answer cannot be kept: {error}"), hint)
}
