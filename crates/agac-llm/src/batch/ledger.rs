//! What is stored of a batch, so that any later process can find and collect it.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{Model, ModelClient, TokenPrices, Vendor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    /// Our own name for it. It is sent along, and starts the id of each request.
    pub label: String,
    pub action: String,
    pub account: BatchAccount,
    #[serde(rename = "requests")]
    pub request_count: usize,
    /// When its submission began, in milliseconds since 1970.
    pub sent_at: i64,
    /// No other batch of the account was open then.
    #[serde(rename = "alone")]
    pub was_only_open_batch: bool,
    pub input_file: Option<String>,
    pub state: BatchState,
    /// The vendor's name for it.
    pub id: Option<String>,
    /// `id` was picked from the vendor's list by time and size, and no result has confirmed it.
    #[serde(rename = "guessed")]
    pub is_id_guessed: bool,
    /// Earlier guesses, which proved to be other people's batches.
    #[serde(rename = "strangers")]
    pub wrong_guesses: Vec<String>,
    /// How often its status has been asked for.
    #[serde(rename = "looks")]
    pub poll_count: u64,
    /// Its results have once held fewer answers than its status promised.
    #[serde(rename = "doubted")]
    pub had_missing_results: bool,
    /// The vendor's latest word for its state.
    pub status: Option<String>,
    #[serde(rename = "answered")]
    pub answered_count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchState {
    /// It may or may not have reached the vendor.
    Unconfirmed,
    Submitted,
    Collected,
    /// The vendor's queue had no room for it.
    #[serde(rename = "crowded")]
    QueueFull,
    Abandoned,
}

impl BatchState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Unconfirmed | Self::Submitted)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unconfirmed => "unconfirmed",
            Self::Submitted => "submitted",
            Self::Collected => "collected",
            Self::QueueFull => "queue_full",
            Self::Abandoned => "abandoned",
        }
    }
}

impl Batch {
    pub fn new(label: String, action: String, account: BatchAccount, requests: usize) -> Self {
        Self {
            label,
            action,
            account,
            request_count: requests,
            sent_at: Timestamp::now().as_millisecond(),
            was_only_open_batch: true,
            input_file: None,
            state: BatchState::Unconfirmed,
            id: None,
            is_id_guessed: false,
            wrong_guesses: Vec::new(),
            poll_count: 0,
            had_missing_results: false,
            status: None,
            answered_count: 0,
        }
    }

    pub fn name(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.label)
    }

    pub fn sent_time(&self) -> Timestamp {
        Timestamp::from_millisecond(self.sent_at).unwrap_or_default()
    }

    pub fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.sent_time())
    }
}

/// The model that a batch is for, with no secret. The workflow may name another one by now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchAccount {
    pub vendor: String,
    pub model: String,
    pub endpoint: String,
    base_url: Option<String>,
    key_variable: Option<String>,
    rates: Option<TokenPrices>,
}

impl BatchAccount {
    pub fn from_client(client: &ModelClient) -> Self {
        let model = client.model();
        Self {
            vendor: model.provider.clone(),
            model: model.name.clone(),
            endpoint: client.endpoint().to_owned(),
            base_url: public_base_url(model),
            key_variable: model.key_variable.clone(),
            rates: model.rates,
        }
    }

    pub fn shares_queue(&self, other: &Self) -> bool {
        (&self.endpoint, &self.model) == (&other.endpoint, &other.model)
    }

    /// The first of `models` that is this one, for its settings; or else one with the defaults.
    pub fn resolve_model<'a>(&self, models: impl Iterator<Item = &'a Model>) -> Result<Model> {
        let vendor = Vendor::parse(&self.vendor)
            .with_context(|| format!("a stored batch has the unknown vendor `{}`", self.vendor))?;
        let served =
            models.filter(|it| it.vendor == vendor && public_base_url(it) == self.base_url);
        let served: Vec<_> = served.filter(|it| it.key_variable == self.key_variable).collect();
        let bare = || Model {
            base_url: self.base_url.clone(),
            key_variable: self.key_variable.clone(),
            ..Model::with_defaults(vendor, &self.model)
        };
        Ok(match served.iter().find(|model| model.name == self.model) {
            Some(&model) => model.clone(),
            None => Model {
                name: self.model.clone(),
                rates: self.rates,
                ..served.first().map_or_else(bare, |&model| model.clone())
            },
        })
    }
}

fn public_base_url(model: &Model) -> Option<String> {
    let url = Url::parse(model.base_url.as_ref()?).ok()?;
    Some(format!("{}{}", url.origin().ascii_serialization(), url.path()))
}
