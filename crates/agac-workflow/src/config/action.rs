//! One action's settings, merged and typed. The names of other actions are not yet resolved.

use std::time::Duration;

use super::checks::ChecksConfig;
use super::flow::FlowContext;
use super::functions::FunctionCatalog;
use super::library::AssetLoader;
use super::model::{self, ModelConfig};
use super::node::YamlNode;
use super::prompts::PromptStore;
use super::scope::ScopeConfig;
use super::versions::ActionVersion;
use super::work::WorkConfig;
use crate::plan::{
    MaxFailed, OnEmpty, OnFalse, OutputFormat, PythonFunction, QUEUE_NAME_HINT, is_valid_queue_name,
};
use agac_base::diagnostic::{Code, Finding, Findings, Span, SpannedText};
use agac_base::environment::Environment;
use agac_data::input::Chunking;
use agac_llm::RunMode;

/// What no action may be named, in any case.
pub(crate) const RESERVED_ACTION_NAMES: [&str; 8] =
    ["source", "version", "workflow", "seed", "prompt", "schema", "context_scope", "action"];

pub fn is_valid_folder_name(name: &str) -> bool {
    let barred = |c: char| c.is_control() || r#"./\<>:"|?*{}"#.contains(c);
    (1..=200).contains(&name.len()) && name.trim() == name && !name.contains(barred)
}

pub struct ActionConfig {
    pub name: SpannedText,
    pub version: Option<ActionVersion>,
    pub intent: String,
    /// False if an error has left part of it unread. What it then seems to lack is not reported.
    pub(crate) is_well_formed: bool,
    pub dependencies: Vec<SpannedText>,
    pub flow: FlowContext,
    pub guard: Option<GuardConfig>,
    pub scope: ScopeConfig,
    pub work: WorkConfig,
    /// `granularity: run`.
    pub is_run_level: bool,
    /// For a model action, or a tool whose checks ask a model.
    pub model: Option<ModelConfig>,
    pub checks: ChecksConfig,
    /// How it cuts text files, if it reads the input.
    pub chunking: Chunking,
    pub on_empty: OnEmpty,
    pub record_limit: Option<u64>,
    pub file_limit: Option<u64>,
    pub max_failed: Option<MaxFailed>,
    pub record_concurrency: Option<usize>,
    pub queue: Option<String>,
    pub timeout: Option<Duration>,
    pub output_format: OutputFormat,
    /// Its keys after merging, for showing it. None for an action that the workflow implies.
    pub(super) merged_yaml: Option<YamlNode>,
}

pub struct GuardConfig {
    pub condition: SpannedText,
    /// What a `udf:` condition names.
    pub function: Option<PythonFunction>,
    pub passthrough_on_error: Option<bool>,
    pub on_false: OnFalse,
}

impl ActionConfig {
    /// An action with no settings, such as one that the workflow implies.
    pub(super) fn new(name: SpannedText, work: WorkConfig) -> Self {
        Self {
            name,
            version: None,
            intent: String::new(),
            is_well_formed: true,
            dependencies: Vec::new(),
            flow: FlowContext::default(),
            guard: None,
            scope: ScopeConfig::default(),
            work,
            is_run_level: false,
            model: None,
            checks: ChecksConfig::default(),
            chunking: Chunking::default(),
            on_empty: OnEmpty::Warn,
            record_limit: None,
            file_limit: None,
            max_failed: None,
            record_concurrency: None,
            queue: None,
            timeout: None,
            output_format: OutputFormat::Records,
            merged_yaml: None,
        }
    }

    /// The name that it was written under, which all its versions share.
    pub(crate) fn base_name(&self) -> &str {
        let short = &self.name.value[self.flow.prefix.len()..];
        self.version.as_ref().map_or(short, |version| &version.base_name)
    }

    /// The name by which the workflow knows it, with all its versions.
    pub(crate) fn prefixed_base_name(&self) -> String {
        format!("{}{}", self.flow.prefix, self.base_name())
    }

    /// Where the value under a path of keys is written.
    pub(crate) fn span_of(&self, keys: &[&str]) -> Span {
        let found =
            self.merged_yaml.as_ref().and_then(|it| keys.iter().try_fold(it, |it, k| it.get(k)));
        found.map_or(&self.name.span, |node| &node.span).clone()
    }

    /// Whether `span` lies in its settings, its prompt or its schema.
    pub(crate) fn contains_span(&self, span: &Span) -> bool {
        let pieces = match &self.work {
            WorkConfig::Llm(llm) => llm.prompt.as_ref().map_or(&[][..], |prompt| &prompt.pieces),
            _ => &[],
        };
        let mut nodes =
            self.merged_yaml.iter().chain(self.work.schema().map(|schema| &schema.node));
        nodes.any(|node| node.contains_span(span))
            || pieces.iter().chain([&self.name]).any(|text| text.span.contains(span))
    }

    /// Whether a flow entry stands for it.
    pub(crate) fn is_flow_generated(&self) -> bool {
        matches!(self.work, WorkConfig::Route(_) | WorkConfig::Pick)
    }

    /// The error for reading it from the workflow, if its branch keeps it to itself.
    pub(crate) fn private_access_error(&self, at: &Span) -> Option<Finding> {
        self.flow.branch_instance.as_ref()?.private_access_error(&self.prefixed_base_name(), at)
    }
}

pub(super) struct ActionReader<'a> {
    /// The project file.
    pub(super) project_yaml: &'a YamlNode,
    pub(super) environment: &'a Environment,
    pub(super) assets: AssetLoader<'a>,
    pub(super) prompts: &'a PromptStore,
    pub(super) functions: &'a FunctionCatalog,
    pub(super) findings: &'a mut Findings,
}

/// An action's settings before and after merging.
pub(super) struct SettingLayers<'a> {
    /// Checked against the table of keys.
    pub(super) merged: &'a YamlNode,
    /// As written on the action itself.
    pub(super) own: &'a YamlNode,
    /// The blocks of defaults, weakest first.
    pub(super) inherited: &'a [&'a YamlNode],
}

impl ActionReader<'_> {
    pub(super) fn read_action(
        &mut self,
        layers: &SettingLayers,
        name: SpannedText,
        version: Option<ActionVersion>,
        sound: bool,
    ) -> ActionConfig {
        let node = layers.merged;
        let count = |key| node.number_at(key).map(|count| count as u64);
        let mut dependencies = node.texts_at("dependencies");
        dependencies.retain(|name| !name.value.is_empty());
        dependencies.extend(node.get("version_consumption").and_then(|c| c.text_at("source")));
        let mut action = ActionConfig {
            version,
            intent: node.string_at("intent").unwrap_or_default(),
            is_well_formed: sound,
            dependencies,
            guard: node.get("guard").and_then(|guard| self.read_guard(guard, sound)),
            scope: self.read_scope(node),
            chunking: self.read_chunking(layers),
            on_empty: match node.lowercase_at("on_empty").as_deref() {
                Some("error") => OnEmpty::Error,
                Some("skip") => OnEmpty::Skip,
                _ => OnEmpty::Warn,
            },
            record_limit: count("record_limit"),
            file_limit: count("file_limit"),
            timeout: node.seconds_at("timeout"),
            output_format: read_output_format(node),
            is_run_level: node.lowercase_at("granularity").as_deref() == Some("run")
                && node.lowercase_at("kind").as_deref() != Some("hitl"),
            merged_yaml: Some(node.clone()),
            ..ActionConfig::new(name, WorkConfig::Unknown)
        };
        if action.is_run_level {
            action.scope.remove_inherited_fields(layers.own, action.version.as_ref());
        }
        action.work = self.read_work(layers, &action);
        action.max_failed = self.findings.ok_or_report(read_max_failed(layers, &action)).flatten();
        action.checks = self.read_checks(layers, &action);
        let is_llm = matches!(action.work, WorkConfig::Llm(_));
        if is_llm && !action.work.agent().is_some_and(|agent| agent.is_sequential) {
            action.record_concurrency = count("record_concurrency").map(|count| count as usize);
        }
        if matches!(action.work, WorkConfig::Mcp(_)) {
            // A server may keep state, so an inherited setting must not have its calls overlap.
            let own = layers.own.get("record_concurrency").and(count("record_concurrency"));
            action.record_concurrency = Some(own.unwrap_or(1) as usize);
        }
        if is_llm || action.checks.calls_model() {
            action.model = model::read(layers, self.project_yaml, self.findings);
        }
        action.queue = node
            .text_at("queue")
            .and_then(|name| self.findings.ok_or_report(validate_queue(name, &action)));
        action
    }

    fn read_guard(&mut self, guard: &YamlNode, sound: bool) -> Option<GuardConfig> {
        let condition = guard.text().or_else(|| guard.text_at("condition"));
        if condition.is_none() && sound {
            let finding = Code::MissingKey.error_at(&guard.span, "this guard has no `condition`");
            self.findings
                .push(finding.with_hint_text("add one, such as `condition: rate.stars >= 4`"));
        }
        let condition = condition?;
        let function = match condition.value.trim().strip_prefix("udf:") {
            Some(name) => {
                let name = SpannedText { value: name.to_owned(), span: condition.span.clone() };
                Some(self.findings.ok_or_report(self.functions.find("udf_tool", &name))?)
            }
            None => None,
        };
        let on_false = match guard.lowercase_at("on_false").as_deref() {
            Some("skip") => OnFalse::Skip,
            Some("warn") => OnFalse::Warn,
            None if function.is_some() => OnFalse::Skip,
            _ => OnFalse::Filter,
        };
        let passthrough_on_error = guard.flag_at("passthrough_on_error");
        Some(GuardConfig { condition, function, passthrough_on_error, on_false })
    }
}

/// Only a file tool has a use for the key, so other actions do not inherit it.
fn read_max_failed(
    layers: &SettingLayers,
    action: &ActionConfig,
) -> Result<Option<MaxFailed>, Finding> {
    let Some(written) = layers.merged.text_at("max_failed") else { return Ok(None) };
    if matches!(&action.work, WorkConfig::Tool(tool) if tool.is_per_file) {
        return written.value.parse::<MaxFailed>().map(Some).map_err(|error| {
            Code::InvalidValue
                .error_at(&written.span, error.to_string())
                .with_hint_text("write a count such as `2`, or a share such as `0.05` or `5%`")
        });
    }
    if layers.own.get("max_failed").is_some() && action.is_well_formed {
        return Err(Code::Incompatible
            .error_at(&written.span, "only a tool with `granularity: file` takes `max_failed`")
            .with_hint_text("move it to the file tool that makes the aggregate"));
    }
    Ok(None)
}

fn validate_queue(name: SpannedText, action: &ActionConfig) -> Result<String, Finding> {
    let is_batch = action.model.as_ref().is_some_and(|model| model.run_mode == RunMode::Batch);
    let stays = match action.work {
        WorkConfig::Review(_) => Some("a review"),
        WorkConfig::Tool(_) if action.is_run_level => Some("a tool with `granularity: run`"),
        WorkConfig::Llm(_) if is_batch => Some("a batch"),
        _ => None,
    };
    match stays {
        Some(what) => {
            let message = format!("{what} stays with the coordinator, and takes no `queue`");
            Err(Code::Incompatible.error_at(&name.span, message).with_hint_text("remove `queue`"))
        }
        None if is_valid_queue_name(&name.value) => Ok(name.value),
        None => Err(Code::InvalidValue
            .error_at(&name.span, "that cannot name a queue")
            .with_hint_text(QUEUE_NAME_HINT)),
    }
}

pub(super) fn read_output_format(node: &YamlNode) -> OutputFormat {
    match node.lowercase_at("output_format").as_deref() {
        Some("json") => OutputFormat::Json,
        Some("jsonl") => OutputFormat::Jsonl,
        Some("none") => OutputFormat::None,
        _ => OutputFormat::Records,
    }
}
