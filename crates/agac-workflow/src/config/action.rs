//! Assembles one action's typed configuration from its merged YAML settings, by calling the reader
//! of each setting. The names of other actions are left for `compile` to resolve.

use std::time::Duration;

use agac_base::diagnostic::{Code, Finding, Span, SpannedText};
use agac_data::input::Chunking;
use agac_llm::RunMode;

use super::action_kind::WorkConfig;
use super::checks::ChecksConfig;
use super::flow::FlowContext;
use super::guard::GuardConfig;
use super::model;
use super::model::ModelConfig;
use super::reader::{ActionHeader, ActionReader, SettingLayers};
use super::scope::ScopeConfig;
use super::sets::GroupingConfig;
use super::versions::ActionVersion;
use super::yaml_node::YamlNode;
use crate::plan::{MaxFailed, OnEmpty, OutputFormat, QUEUE_NAME_HINT, is_valid_queue_name};

/// One action's settings, merged with its defaults and typed.
pub struct ActionConfig {
    pub name: SpannedText,
    /// Which version this is, if `versions` expanded the action into several copies.
    pub version: Option<ActionVersion>,
    pub intent: String,
    /// False if an error has left part of the action unread. Settings that then seem to be missing
    /// are not reported.
    pub(crate) is_well_formed: bool,
    pub dependencies: Vec<SpannedText>,
    /// What `include`, `route`, `join` and `loop` entries have added to the action.
    pub flow: FlowContext,
    pub guard: Option<GuardConfig>,
    pub scope: ScopeConfig,
    /// The kind of action, with the settings of that kind.
    pub work: WorkConfig,
    /// Whether it has `granularity: run`, and so runs once and not for each record.
    pub is_run_level: bool,
    pub grouping: Option<GroupingConfig>,
    /// The model settings of a model action, or of a tool whose checks ask a model.
    pub model: Option<ModelConfig>,
    pub checks: ChecksConfig,
    /// How text files are cut into records, if the action reads the input.
    pub chunking: Chunking,
    pub on_empty: OnEmpty,
    pub record_limit: Option<u64>,
    pub file_limit: Option<u64>,
    pub max_failed: Option<MaxFailed>,
    pub record_concurrency: Option<usize>,
    /// The queue of remote workers that runs the action in a distributed run.
    pub queue: Option<String>,
    pub timeout: Option<Duration>,
    pub output_format: OutputFormat,
    /// The action's keys after merging, kept for display and for locating errors. It is `None` for
    /// an action that a flow entry (`route`, `join` or `loop`) generates.
    pub(super) merged_yaml: Option<YamlNode>,
}

impl ActionConfig {
    /// Creates an action with no settings, such as one that a flow entry generates.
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
            grouping: None,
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

    /// Returns the name that the action was written under, which all its versions share.
    pub(crate) fn base_name(&self) -> &str {
        let unprefixed = &self.name.value[self.flow.prefix.len()..];
        self.version.as_ref().map_or(unprefixed, |version| &version.base_name)
    }

    /// Returns the base name with the prefix of its branch or loop, which is how the rest of the
    /// workflow refers to all its versions.
    pub(crate) fn prefixed_base_name(&self) -> String {
        format!("{}{}", self.flow.prefix, self.base_name())
    }

    /// Returns where the value under a path of keys is written, or else where the action's name is.
    pub(crate) fn span_of(&self, keys: &[&str]) -> Span {
        let root = self.merged_yaml.as_ref();
        let found = root.and_then(|root| keys.iter().try_fold(root, |node, key| node.get(key)));
        found.map_or(&self.name.span, |node| &node.span).clone()
    }

    /// Returns whether `span` lies in the action's settings, its prompt or its schema.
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

    /// Returns whether a flow entry, such as a `route`, generated this action.
    pub(crate) fn is_flow_generated(&self) -> bool {
        matches!(self.work, WorkConfig::Route(_) | WorkConfig::Join | WorkConfig::Operator(_))
    }

    /// Returns the fields by which the action unnests, compares, groups or sorts records.
    pub(crate) fn key_fields(&self) -> Vec<&SpannedText> {
        match (&self.work, &self.grouping) {
            (WorkConfig::Operator(operator), _) => operator.fields(),
            (_, Some(grouping)) => grouping.fields(),
            _ => Vec::new(),
        }
    }

    /// Returns the error for reading this action from the workflow, if it is private to its branch
    /// (an included group of actions).
    pub(crate) fn private_access_error(&self, at: &Span) -> Option<Finding> {
        self.flow.branch_instance.as_ref()?.private_access_error(&self.prefixed_base_name(), at)
    }
}

impl ActionReader<'_> {
    /// Reads all of an action's settings. `is_well_formed` is false if errors have been reported in
    /// them already.
    pub(super) fn read_action(
        &mut self,
        layers: &SettingLayers,
        name: SpannedText,
        version: Option<ActionVersion>,
        is_well_formed: bool,
    ) -> ActionConfig {
        let node = layers.merged;
        let is_run_level = node.lowercase_at("granularity").as_deref() == Some("run")
            && node.lowercase_at("kind").as_deref() != Some("hitl");
        let header = ActionHeader { name, version, is_well_formed, is_run_level };

        let guard = node.get("guard").and_then(|guard| self.read_guard(guard, &header));
        let mut scope = self.read_scope(node);
        if is_run_level {
            scope.remove_inherited_fields(layers.own, header.version.as_ref());
        }
        let chunking = self.read_chunking(layers);
        let work = self.read_work(layers, &header);
        let grouping = self.read_grouping(node, &header, &work);
        let max_failed =
            self.findings.ok_or_report(read_max_failed(layers, &header, &work)).flatten();
        let checks = self.read_checks(layers, &header, &work);
        let model = if matches!(work, WorkConfig::Llm(_)) || checks.calls_model() {
            model::read(layers, self.project_yaml, self.findings)
        } else {
            None
        };

        let mut action = ActionConfig {
            version: header.version,
            intent: node.string_at("intent").unwrap_or_default(),
            is_well_formed,
            dependencies: read_dependencies(node),
            guard,
            scope,
            is_run_level,
            grouping,
            model,
            checks,
            chunking,
            on_empty: read_on_empty(node),
            record_limit: node.count_at("record_limit"),
            file_limit: node.count_at("file_limit"),
            max_failed,
            record_concurrency: read_record_concurrency(layers, &work),
            timeout: node.seconds_at("timeout"),
            output_format: read_output_format(node),
            merged_yaml: Some(node.clone()),
            ..ActionConfig::new(header.name, work)
        };
        action.queue = node
            .text_at("queue")
            .and_then(|name| self.findings.ok_or_report(validate_queue(name, &action)));
        action
    }
}

/// Reads `dependencies`. The action whose versions this one consumes is a dependency too.
fn read_dependencies(node: &YamlNode) -> Vec<SpannedText> {
    let mut dependencies = node.texts_at("dependencies");
    dependencies.retain(|name| !name.value.is_empty());
    dependencies.extend(node.get("version_consumption").and_then(|block| block.text_at("source")));
    dependencies
}

fn read_on_empty(node: &YamlNode) -> OnEmpty {
    match node.lowercase_at("on_empty").as_deref() {
        Some("error") => OnEmpty::Error,
        Some("skip") => OnEmpty::Skip,
        _ => OnEmpty::Warn,
    }
}

fn read_record_concurrency(layers: &SettingLayers, work: &WorkConfig) -> Option<usize> {
    let merged = layers.merged.number_at("record_concurrency").map(|count| count as usize);
    match work {
        WorkConfig::Llm(_) if work.agent().is_some_and(|agent| agent.is_sequential) => None,
        WorkConfig::Llm(_) => merged,
        // An MCP server may keep state, so its calls overlap only if the action itself asks for
        // that.
        WorkConfig::Mcp(_) if layers.own.get("record_concurrency").is_none() => Some(1),
        WorkConfig::Mcp(_) => Some(merged.unwrap_or(1)),
        _ => None,
    }
}

/// Reads `max_failed`. It applies only to a tool with `granularity: file` and to an action with
/// `group_by`, so other actions ignore an inherited value.
fn read_max_failed(
    layers: &SettingLayers,
    action: &ActionHeader,
    work: &WorkConfig,
) -> Result<Option<MaxFailed>, Finding> {
    let Some(written) = layers.merged.text_at("max_failed") else { return Ok(None) };
    let is_file_tool = matches!(work, WorkConfig::Tool(tool) if tool.is_per_file);
    if is_file_tool || layers.merged.get("group_by").is_some() {
        return written.value.parse::<MaxFailed>().map(Some).map_err(|error| {
            Code::InvalidValue
                .error_at(&written.span, error.to_string())
                .with_hint_text("write a count such as `2`, or a share such as `0.05` or `5%`")
        });
    }
    if layers.own.get("max_failed").is_some() && action.is_well_formed {
        let message = "only a tool with `granularity: file` or a `group_by` takes `max_failed`";
        return Err(Code::Incompatible
            .error_at(&written.span, message)
            .with_hint_text("move it to the action that combines the records"));
    }
    Ok(None)
}

/// Checks that `name` is a valid queue name, and that the action can run on a remote worker.
fn validate_queue(name: SpannedText, action: &ActionConfig) -> Result<String, Finding> {
    let is_batch = action.model.as_ref().is_some_and(|model| model.run_mode == RunMode::Batch);
    let local_work = match action.work {
        WorkConfig::Review(_) => Some("a review"),
        WorkConfig::Tool(_) if action.is_run_level => Some("a tool with `granularity: run`"),
        WorkConfig::Llm(_) if is_batch => Some("a batch"),
        _ => None,
    };
    match local_work {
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
