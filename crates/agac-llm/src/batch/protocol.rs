//! What differs between the vendors' batch services.

use jiff::Timestamp;
use serde_json::Value;

use super::anthropic::AnthropicBatchApi;
use super::gemini::GeminiBatchApi;
use super::mistral::MistralBatchApi;
use super::openai;
use crate::Vendor;

pub(super) const MB: usize = 1_000_000;

pub(super) type QueryParams = Vec<(&'static str, String)>;

pub(super) trait BatchProtocol {
    /// The most requests and bytes in one batch.
    fn limits(&self) -> (usize, usize);

    /// What stands before, between and after the requests. With `None` they are the lines of a
    /// file, which is uploaded first.
    fn inline_delimiters(&self, _label: &str) -> Option<[String; 3]> {
        None
    }

    /// `id` needs no escaping, and `body` is JSON on one line.
    fn encode_request(&self, id: &str, body: &str) -> String;

    /// The path of the list of batches. Each batch is below it.
    fn list_path(&self) -> &'static str;

    /// Where a batch is created, given the path of an online call.
    fn creation_path(&self, _online: &str) -> String {
        self.list_path().to_owned()
    }

    /// What creates a batch from an uploaded file.
    fn creation_body(&self, _model: &str, _label: &str, _file: &str) -> Value {
        Value::Null
    }

    fn cancel_path(&self, id: &str) -> String {
        format!("{}/{id}/cancel", self.list_path())
    }

    /// Asks for page `index` of the list, newest first. `None` if `previous` was the last.
    fn page_query(&self, index: usize, previous: Option<&Value>) -> Option<QueryParams>;

    /// The key under which a page holds its batches.
    fn list_key(&self) -> &'static str {
        "data"
    }

    fn parse_job(&self, reply: Value) -> Option<BatchJob>;

    /// One result, with the id of its request.
    fn parse_result(&self, line: Value) -> Option<(String, BatchItemResult)>;
}

pub(super) fn for_vendor(vendor: Vendor) -> &'static dyn BatchProtocol {
    match vendor {
        Vendor::Anthropic => &AnthropicBatchApi,
        Vendor::Gemini => &GeminiBatchApi,
        Vendor::Mistral => &MistralBatchApi,
        Vendor::Azure => &openai::AZURE,
        Vendor::Groq => &openai::GROQ,
        _ => &openai::OPENAI,
    }
}

/// A batch, as its vendor describes it.
#[derive(Debug, Default)]
pub struct BatchJob {
    pub(super) id: String,
    pub status: String,
    /// `None` while it is under way.
    pub final_status: Option<BatchFinalStatus>,
    /// Why it failed as a whole.
    pub error: Option<String>,
    pub succeeded: u64,
    pub failed: u64,
    pub(super) total: u64,
    pub(super) label: Option<String>,
    pub(super) input_file: Option<String>,
    pub(super) created_at: Option<Timestamp>,
    /// The paths of its results and errors, which are JSON Lines.
    pub(super) result_files: Vec<String>,
    pub(super) inline_results: Vec<Value>,
}

impl BatchJob {
    pub fn has_results(&self) -> bool {
        !(self.result_files.is_empty() && self.inline_results.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchFinalStatus {
    Completed,
    Expired,
    Cancelled,
    Failed,
    /// The account's queue had no room for it.
    QueueFull,
}

/// What a vendor says of one request.
pub(super) enum BatchItemResult {
    /// As an online call would have been answered.
    Reply(u16, Value),
    Expired,
    Cancelled,
}

/// An id from a server, if it is safe as one part of a path.
pub(super) fn parse_id(value: &Value) -> Option<String> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
    let name = value.as_str().filter(|it| it.starts_with(|c: char| c.is_ascii_alphanumeric()))?;
    name.chars().all(is_safe).then(|| name.to_owned())
}

/// Google writes its counts as strings.
pub(super) fn parse_count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).map_or(0, |it| it.min(u32::MAX.into()))
}

pub(super) fn parse_timestamp(value: &Value) -> Option<Timestamp> {
    match value.as_str() {
        Some(text) => text.parse().ok(),
        None => Timestamp::from_second(value.as_i64()?).ok(),
    }
}

pub(super) fn owned_string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Moves a part out of a value of any shape.
pub(super) fn take_at(value: &mut Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}
