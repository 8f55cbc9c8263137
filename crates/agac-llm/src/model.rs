//! An action's model and its settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::endpoint::Endpoint;
use super::limits::RateLimit;
use super::server::VendorServer;
use super::vendor::{Vendor, VendorAccess};
use agac_base::environment::Environment;
use agac_base::error::UserError;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub vendor: Vendor,
    /// `model_vendor` as written, in lower case.
    pub provider: String,
    /// For [`Vendor::Endpoint`].
    pub endpoint: Option<Arc<Endpoint>>,
    pub name: String,
    /// The project's folder, from which a `name` that is a relative path starts.
    pub root: PathBuf,
    /// Where its key, its address and its proxies are looked up.
    pub environment: Environment,
    pub base_url: Option<String>,
    /// The name of the environment variable that holds the key.
    pub key_variable: Option<String>,
    /// A stored key, which wins over any variable.
    pub key: Option<ApiKey>,
    pub params: GenerationParams,
    /// Request fields that replace ours.
    pub vendor_params: Map<String, Value>,
    pub caches_prompt: bool,
    pub anthropic_version: Option<String>,
    pub run_mode: RunMode,
    /// The calls in flight in a batch that is imitated here.
    pub batch_max_workers: usize,
    pub batching: super::batch::BatchOptions,
    pub rate_limit: RateLimit,
    pub retry: Retry,
    /// The limit on one request to a server.
    pub timeout: Option<Duration>,
    /// Its entry in the project's `prices`.
    pub rates: Option<super::TokenPrices>,
}

#[derive(Clone, PartialEq)]
pub struct ApiKey(pub(super) String);

impl std::fmt::Debug for ApiKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[key]")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    Online,
    Batch,
}

/// Generation settings. Only those that are set are sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GenerationParams {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<u32>,
    pub stop: Vec<String>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Counts the first request.
    pub attempts: u32,
    pub base_delay: Duration,
    /// Also caps the wait that a server asks for.
    pub max_delay: Duration,
    /// Whether using up the attempts fails the whole action.
    pub raise: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            attempts: 3,
            base_delay: Duration::from_secs(1),
            max_delay: Duration::from_secs(60),
            raise: false,
        }
    }
}

impl Retry {
    /// The wait after `failures` failures in a row: between half and all of a doubling bound, so
    /// that calls which failed together do not return together.
    pub(super) fn backoff(&self, failures: u32) -> Duration {
        let doubled = self.base_delay.saturating_mul(2u32.saturating_pow(failures - 1));
        (doubled.min(self.max_delay) / 2).mul_f64(1.0 + fastrand::f64())
    }
}

/// Where a model's calls go.
pub struct ModelAddress {
    /// It holds no secret.
    pub url: String,
    /// Whether it is the same with no variable set.
    pub is_default: bool,
}

/// The error for a variable that a model needs and this machine lacks.
pub(super) fn missing_variable(name: &str) -> UserError {
    UserError::environment(format!("the environment variable `{name}` is not set"))
        .with_hint(format!("export it, or add `{name}=<your key>` to the project's .env file"))
}

impl Model {
    /// A model of the assistant's settings. `key` is a stored secret.
    pub fn from_settings(
        provider: &str,
        name: &str,
        base_url: Option<&str>,
        key_variable: Option<&str>,
        key: Option<&str>,
    ) -> Result<Self, UserError> {
        let vendor = Vendor::parse(provider).ok_or_else(|| {
            let known = Vendor::names().collect::<Vec<_>>().join(", ");
            UserError::environment(format!("unknown provider `{provider}`"))
                .with_hint(format!("use one of {known}"))
        })?;
        let given = |text: Option<&str>| Some(text?.trim().to_owned()).filter(|it| !it.is_empty());
        let base_url = given(base_url);
        if base_url.as_ref().is_some_and(|url| !vendor.is_valid_base_url(url)) {
            return Err(UserError::environment(
                "the base URL does not start with http:// or https://",
            )
            .with_hint("write it in full, as in `http://localhost:8080/v1`"));
        }
        Ok(Self {
            provider: provider.trim().to_ascii_lowercase(),
            base_url,
            key_variable: given(key_variable),
            key: given(key).map(ApiKey),
            // Each turn of a conversation repeats all before it.
            caches_prompt: true,
            ..Self::with_defaults(vendor, name.trim())
        })
    }

    /// All of it that shapes an answer. With no `..`, a new field forces a decision.
    pub fn definition(&self) -> Value {
        let Self {
            vendor,
            provider: _,
            endpoint,
            name,
            root: _,
            environment: _,
            base_url,
            key_variable: _,
            key: _,
            params,
            vendor_params,
            caches_prompt: _,
            anthropic_version: _,
            run_mode: _,
            batch_max_workers: _,
            batching: _,
            rate_limit: _,
            retry: _,
            timeout: _,
            rates: _,
        } = self;
        let GenerationParams {
            temperature,
            top_p,
            max_tokens,
            stop,
            frequency_penalty,
            presence_penalty,
        } = params;
        let params =
            json!([temperature, top_p, max_tokens, stop, frequency_penalty, presence_penalty]);
        let url = endpoint.as_ref().map(|endpoint| &endpoint.url).or(base_url.as_ref());
        json!([vendor.name(), name, url, params, vendor_params])
    }

    /// The server that the environment chooses for it. `None` if the workflow gives the address,
    /// or if there is no server.
    pub fn environment_address(&self) -> Option<ModelAddress> {
        let VendorAccess::Http(service) = self.vendor.access() else { return None };
        if self.base_url.is_some() && self.endpoint.is_none() {
            return None;
        }
        let locate = |is_set: bool| {
            let server = VendorServer::resolve_without_credentials(self, service, |name| {
                self.variable(name).filter(|_| is_set)
            });
            server.ok().map(|server| server.public_url(&server.base_url))
        };
        let url = locate(true)?;
        Some(ModelAddress { is_default: locate(false).as_ref() == Some(&url), url })
    }

    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.environment.trimmed(name)
    }

    /// Puts the fake vendor in its place.
    pub fn replace_with_fake(&mut self) {
        *self = Self {
            root: self.root.clone(),
            environment: self.environment.clone(),
            retry: self.retry,
            batching: self.batching,
            ..Self::with_defaults(Vendor::Fake, &self.name)
        };
    }

    /// Checks what can be known without a call or a download.
    pub fn check_environment(&self) -> Result<(), UserError> {
        match self.vendor.access() {
            VendorAccess::Http(service) => {
                VendorServer::resolve(self, service, |name| self.variable(name)).map(drop)
            }
            #[cfg(feature = "embedded")]
            VendorAccess::Embedded => {
                super::embedded::EmbeddedModelSource::resolve(&self.root, &self.name).map(drop)
            }
            #[cfg(not(feature = "embedded"))]
            VendorAccess::Embedded => Err(no_embedded_error()),
            VendorAccess::Fake => Ok(()),
        }
    }
}

#[cfg(not(feature = "embedded"))]
pub(super) fn no_embedded_error() -> UserError {
    UserError::environment("this build of agac has no embedded model")
        .with_hint("build it with the `embedded` feature, or set `model_vendor: openai`")
}

impl Model {
    #[cfg(test)]
    pub(super) fn for_test(vendor: Vendor, base_url: Option<&str>) -> Self {
        Self { base_url: base_url.map(Into::into), ..Self::with_defaults(vendor, "test-model") }
    }

    /// With no setting written.
    pub(super) fn with_defaults(vendor: Vendor, name: &str) -> Self {
        Self {
            vendor,
            provider: vendor.name().into(),
            endpoint: None,
            name: name.into(),
            root: PathBuf::new(),
            environment: Environment::default(),
            base_url: None,
            key_variable: None,
            key: None,
            params: GenerationParams::default(),
            vendor_params: Map::new(),
            caches_prompt: false,
            anthropic_version: None,
            run_mode: RunMode::Online,
            batch_max_workers: 1,
            batching: Default::default(),
            rate_limit: RateLimit::default(),
            retry: Retry::default(),
            timeout: None,
            rates: None,
        }
    }
}
