//! The settings that choose an action's model and say how it is called.

mod endpoint;
mod inherited;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub(super) use self::inherited::{SERVER_SETTINGS, check_branch_key};
use super::action::SettingLayers;
use super::node::{YamlEntry, YamlNode};
use agac_base::diagnostic::{Code, Finding, Findings, Span, SpannedText};
use agac_llm::batch::BatchOptions;
use agac_llm::{Endpoint, GenerationParams, RateLimit, Retry, RunMode};

/// The request fields that are ours alone to write.
const RESERVED_REQUEST_FIELDS: [&str; 9] = [
    "model",
    "messages",
    "contents",
    "tools",
    "system",
    "systemInstruction",
    "system_instruction",
    "stream",
    "timeout",
];

/// What SDKs call the address and the key. As fields of a request, they would choose neither.
const CONNECTION_FIELDS: [&str; 8] = [
    "api_base",
    "api_base_url",
    "api_key",
    "api_url",
    "azure_endpoint",
    "baseURL",
    "base_url",
    "endpoint_url",
];

#[derive(Clone)]
pub struct ModelConfig {
    pub vendor: Option<SpannedText>,
    /// What `vendor` names, if it is not built in.
    pub endpoint: Option<Arc<Endpoint>>,
    /// The names of all the project's endpoints.
    pub(crate) endpoint_names: Vec<String>,
    pub name: Option<String>,
    pub base_url: Option<SpannedText>,
    pub key_variable: Option<String>,
    /// The place of `api_key`, if nothing says which vendor it is for.
    pub(crate) unassigned_key_span: Option<Span>,
    pub params: GenerationParams,
    pub(crate) vendor_params: Map<String, Value>,
    pub attachments: Vec<SpannedText>,
    pub(crate) caches_prompt: bool,
    pub(crate) anthropic_version: Option<SpannedText>,
    pub run_mode: RunMode,
    pub(crate) batch_max_workers: Option<usize>,
    pub batching: BatchOptions,
    pub(crate) rate_limit: RateLimit,
    pub retry: Retry,
    pub timeout: Option<Duration>,
    pub prices: super::prices::ProjectPrices,
    /// Where the value of each key is written.
    pub(crate) value_spans: IndexMap<String, Span>,
}

impl ModelConfig {
    /// Another model of the same vendor.
    pub(crate) fn with_model_name(&self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self.clone() }
    }
}

/// Checks the blocks of the project file that concern models.
pub(super) fn check_project(project: &YamlNode, findings: &mut Findings) {
    super::prices::check(project, findings);
    for (name, entry) in project.get("endpoints").into_iter().flat_map(YamlNode::entries) {
        findings.ok_or_report(endpoint::read(name, entry));
    }
}

/// `project` is the project file. `None` after an error.
pub(super) fn read(
    layers: &SettingLayers,
    project: &YamlNode,
    findings: &mut Findings,
) -> Option<ModelConfig> {
    let inherited::ResolvedModelSettings { node, unassigned_key_span: unassigned_key } =
        inherited::resolve_settings(layers, project, findings);
    Some(ModelConfig {
        unassigned_key_span: unassigned_key,
        ..read_settings(&node, project, findings)?
    })
}

fn read_settings(
    node: &YamlNode,
    project: &YamlNode,
    findings: &mut Findings,
) -> Option<ModelConfig> {
    let filled = |key| node.text_at(key).filter(|text| !text.value.trim().is_empty());
    let endpoints = || project.get("endpoints").into_iter().flat_map(YamlNode::entries);
    let vendor = node.lowercase_at("model_vendor");
    let described = endpoints().find(|(name, _)| Some(*name) == vendor.as_deref());
    if let Some((name, _)) = described {
        for (key, entry) in ["api_key", "base_url"].map(|key| (key, node.entry(key))) {
            let message = format!("`{key}` cannot be used with the endpoint `{name}`");
            let hint = format!("remove it; `endpoints.{name}` has the `url` and the `auth`");
            let finding =
                |it: &YamlEntry| Code::Incompatible.error_at(&it.key_span, message).with_hint(hint);
            findings.extend(entry.map(finding).map(Finding::without_excerpt));
        }
    }
    let of_endpoint = |key| described?.1.value.get(key);
    let per_minute = |key| {
        let limits = [node.get("rate_limit"), of_endpoint("rate_limit")].into_iter().flatten();
        limits.filter_map(|limit| limit.number_at(key)).reduce(f64::min)
    };
    let vendor_params = read_vendor_params(node, findings);
    let key_variable =
        filled("api_key").map(|text| parse_key_variable("api_key", &text)).transpose();
    let key_variable = findings.ok_or_report(key_variable);
    let endpoint = described.map(|(name, entry)| endpoint::read(name, entry)).transpose();
    Some(ModelConfig {
        vendor: filled("model_vendor"),
        endpoint: findings.ok_or_report(endpoint)?.map(Arc::new),
        endpoint_names: endpoints().map(|(name, _)| name.to_owned()).collect(),
        name: filled("model_name").map(|name| name.value),
        base_url: filled("base_url"),
        key_variable: key_variable?,
        unassigned_key_span: None,
        params: GenerationParams {
            temperature: node.number_at("temperature"),
            top_p: node.number_at("top_p"),
            max_tokens: node.number_at("max_tokens").map(|tokens| tokens as u32),
            stop: node.texts_at("stop").into_iter().map(|stop| stop.value).collect(),
            frequency_penalty: node.number_at("frequency_penalty"),
            presence_penalty: node.number_at("presence_penalty"),
        },
        vendor_params,
        attachments: node.texts_at("attachments"),
        caches_prompt: node.flag_at("enable_prompt_caching") == Some(true),
        anthropic_version: filled("anthropic_version"),
        run_mode: match node.lowercase_at("run_mode").as_deref() {
            Some("batch") => RunMode::Batch,
            _ => RunMode::Online,
        },
        batch_max_workers: node.number_at("batch_max_workers").map(|count| count as usize),
        batching: BatchOptions {
            max_requests: node.number_at("batch_max_requests").map(|count| count as usize),
            max_bytes: node.number_at("batch_max_bytes").map(|count| count as usize),
            resends_missing: node.get("retry").is_some_and(|block| read_retry(block).attempts > 1),
        },
        rate_limit: RateLimit {
            requests_per_minute: per_minute("requests_per_minute"),
            tokens_per_minute: per_minute("tokens_per_minute"),
        },
        retry: node.get("retry").map(read_retry).unwrap_or_default(),
        timeout: node.seconds_at("request_timeout").or_else(|| {
            Some(
                described?
                    .1
                    .value
                    .seconds_at("timeout_seconds")
                    .unwrap_or(endpoint::DEFAULT_TIMEOUT),
            )
        }),
        value_spans: node
            .non_null_entries()
            .map(|(key, entry)| (key.into(), entry.value.span.clone()))
            .collect(),
        prices: super::prices::read(project),
    })
}

fn read_vendor_params(node: &YamlNode, findings: &mut Findings) -> Map<String, Value> {
    let Some(block) = node.get("vendor_params") else { return Map::new() };
    // Python SDKs need this wrapper for fields that they do not know.
    let wrapped = block.get("extra_body").into_iter().flat_map(YamlNode::entries);
    let fields = block.entries().filter(|(name, _)| *name != "extra_body").chain(wrapped);
    let fields = fields.map(|(name, entry)| {
        let hint = match name {
            "model" => Some("use `model_name`"),
            "timeout" => Some("use `request_timeout`"),
            "extra_headers" => Some("describe the server under `endpoints`, with its `headers`"),
            // Inside `extra_body`, these are fields that a gateway may take.
            _ if CONNECTION_FIELDS.contains(&name) && block.entry(name).is_some() => {
                Some("write `base_url` or `api_key` beside `vendor_params`")
            }
            _ => RESERVED_REQUEST_FIELDS
                .contains(&name)
                .then_some("remove it; agac writes that field itself"),
        };
        let message = format!("`vendor_params` cannot set `{name}`");
        let finding = |hint| {
            Code::InvalidValue
                .error_at(&entry.key_span, message)
                .with_hint_text(hint)
                .without_excerpt()
        };
        findings.extend(hint.map(finding));
        (name.to_owned(), entry.value.to_json())
    });
    fields.collect()
}

/// `NAME` or `${NAME}`. Anything else may be a pasted key, so it is never shown.
fn parse_key_variable(key: &str, text: &SpannedText) -> Result<String, Finding> {
    if let Some(name) = agac_base::secret::variable_name(&text.value) {
        return Ok(name.to_owned());
    }
    Err(Code::LiteralSecret
        .error_at(
            &text.span,
            format!("`{key}` takes the name of an environment variable, not a key"),
        )
        .with_hint(format!("write `{key}: MY_KEY`, and set MY_KEY in the environment or in .env"))
        .without_excerpt())
}

fn read_retry(block: &YamlNode) -> Retry {
    let default = Retry::default();
    let off = block.flag().or(block.flag_at("enabled")) == Some(false);
    let attempts = block.number_at("max_attempts").map_or(default.attempts, |count| count as u32);
    Retry {
        attempts: if off { 1 } else { attempts },
        base_delay: block.seconds_at("base_delay").unwrap_or(default.base_delay),
        max_delay: block.seconds_at("max_delay").unwrap_or(default.max_delay),
        raise: !off && block.lowercase_at("on_exhausted").as_deref() == Some("raise"),
    }
}
