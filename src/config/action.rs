//! One action's settings, merged and typed. The names of other actions are not yet resolved.

use std::time::Duration;

use super::checks::ChecksConfig;
use super::flow::Place;
use super::functions::Catalog;
use super::library::Library;
use super::model::{self, ModelConfig};
use super::node::Node;
use super::prompts::PromptStore;
use super::scope::ScopeConfig;
use super::versions::Version;
use super::work::WorkConfig;
use crate::diagnostic::{Code, Finding, Findings, Span, Text};
use crate::environment::Environment;
use crate::input::Chunking;
use crate::plan::{Function, MaxFailed, OnEmpty, OnFalse, OutputFormat, QUEUE_RULE, is_queue};
use crate::vendors::RunMode;

/// What no action may be named, in any case.
pub(crate) const RESERVED: [&str; 8] =
    ["source", "version", "workflow", "seed", "prompt", "schema", "context_scope", "action"];

pub(crate) fn is_fit_for_a_folder(name: &str) -> bool {
    let barred = |c: char| c.is_control() || r#"./\<>:"|?*{}"#.contains(c);
    (1..=200).contains(&name.len()) && name.trim() == name && !name.contains(barred)
}

pub(crate) struct ActionConfig {
    pub(crate) name: Text,
    pub(crate) version: Option<Version>,
    pub(crate) intent: String,
    /// False if an error has left part of it unread. What it then seems to lack is not reported.
    pub(crate) sound: bool,
    pub(crate) dependencies: Vec<Text>,
    pub(crate) place: Place,
    pub(crate) guard: Option<GuardConfig>,
    pub(crate) scope: ScopeConfig,
    pub(crate) work: WorkConfig,
    /// `granularity: run`.
    pub(crate) once: bool,
    /// For a model action, or a tool whose checks ask a model.
    pub(crate) model: Option<ModelConfig>,
    pub(crate) checks: ChecksConfig,
    /// How it cuts text files, if it reads the input.
    pub(crate) chunking: Chunking,
    pub(crate) on_empty: OnEmpty,
    pub(crate) record_limit: Option<u64>,
    pub(crate) file_limit: Option<u64>,
    pub(crate) max_failed: Option<MaxFailed>,
    pub(crate) record_concurrency: Option<usize>,
    pub(crate) queue: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) output_format: OutputFormat,
    /// Its keys after merging, for showing it. None for an action that the workflow implies.
    pub(super) written: Option<Node>,
}

pub(crate) struct GuardConfig {
    pub(crate) condition: Text,
    /// What a `udf:` condition names.
    pub(crate) function: Option<Function>,
    pub(crate) passthrough_on_error: Option<bool>,
    pub(crate) on_false: OnFalse,
}

impl ActionConfig {
    /// An action with no settings, such as one that the workflow implies.
    pub(super) fn new(name: Text, work: WorkConfig) -> Self {
        Self {
            name,
            version: None,
            intent: String::new(),
            sound: true,
            dependencies: Vec::new(),
            place: Place::default(),
            guard: None,
            scope: ScopeConfig::default(),
            work,
            once: false,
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
            written: None,
        }
    }

    /// The name that it was written under, which all its versions share.
    pub(crate) fn label(&self) -> &str {
        let short = &self.name.value[self.place.prefix.len()..];
        self.version.as_ref().map_or(short, |version| &version.base)
    }

    /// The name by which the workflow knows it, with all its versions.
    pub(crate) fn shared_name(&self) -> String {
        format!("{}{}", self.place.prefix, self.label())
    }

    /// Where the value under a path of keys is written.
    pub(crate) fn place_of(&self, keys: &[&str]) -> Span {
        let found =
            self.written.as_ref().and_then(|it| keys.iter().try_fold(it, |it, k| it.get(k)));
        found.map_or(&self.name.span, |node| &node.span).clone()
    }

    /// Whether `span` lies in its settings, its prompt or its schema.
    pub(crate) fn covers(&self, span: &Span) -> bool {
        let pieces = match &self.work {
            WorkConfig::Llm(llm) => llm.prompt.as_ref().map_or(&[][..], |prompt| &prompt.pieces),
            _ => &[],
        };
        let mut nodes = self.written.iter().chain(self.work.schema().map(|schema| &schema.node));
        nodes.any(|node| node.covers(span))
            || pieces.iter().chain([&self.name]).any(|text| text.span.contains(span))
    }

    /// Whether a flow entry stands for it.
    pub(crate) fn is_implied(&self) -> bool {
        matches!(self.work, WorkConfig::Route(_) | WorkConfig::Pick)
    }

    /// The error for reading it from the workflow, if its branch keeps it to itself.
    pub(crate) fn refuse_outsider(&self, at: &Span) -> Option<Finding> {
        self.place.instance.as_ref()?.refuse_outsider(&self.shared_name(), at)
    }
}

pub(super) struct Reader<'a> {
    /// The project file.
    pub(super) project: &'a Node,
    pub(super) environment: &'a Environment,
    pub(super) library: Library<'a>,
    pub(super) prompts: &'a PromptStore,
    pub(super) functions: &'a Catalog,
    pub(super) findings: &'a mut Findings,
}

/// An action's settings before and after merging.
pub(super) struct Layers<'a> {
    /// Checked against the table of keys.
    pub(super) merged: &'a Node,
    /// As written on the action itself.
    pub(super) own: &'a Node,
    /// The blocks of defaults, weakest first.
    pub(super) inherited: &'a [&'a Node],
}

impl Reader<'_> {
    pub(super) fn action(
        &mut self,
        layers: &Layers,
        name: Text,
        version: Option<Version>,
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
            sound,
            dependencies,
            guard: node.get("guard").and_then(|guard| self.guard(guard, sound)),
            scope: self.scope(node),
            chunking: self.chunking(layers),
            on_empty: match node.word_at("on_empty").as_deref() {
                Some("error") => OnEmpty::Error,
                Some("skip") => OnEmpty::Skip,
                _ => OnEmpty::Warn,
            },
            record_limit: count("record_limit"),
            file_limit: count("file_limit"),
            timeout: node.seconds_at("timeout"),
            output_format: output_format(node),
            once: node.word_at("granularity").as_deref() == Some("run")
                && node.word_at("kind").as_deref() != Some("hitl"),
            written: Some(node.clone()),
            ..ActionConfig::new(name, WorkConfig::Unknown)
        };
        if action.once {
            action.scope.keep_own_fields(layers.own, action.version.as_ref());
        }
        action.work = self.work(layers, &action);
        action.max_failed = self.findings.keep(max_failed(layers, &action)).flatten();
        action.checks = self.checks(layers, &action);
        let is_llm = matches!(action.work, WorkConfig::Llm(_));
        if is_llm && !action.work.agent().is_some_and(|agent| agent.works_alone) {
            action.record_concurrency = count("record_concurrency").map(|count| count as usize);
        }
        if matches!(action.work, WorkConfig::Mcp(_)) {
            // A server may keep state, so an inherited setting must not have its calls overlap.
            let own = layers.own.get("record_concurrency").and(count("record_concurrency"));
            action.record_concurrency = Some(own.unwrap_or(1) as usize);
        }
        if is_llm || action.checks.asks_a_model() {
            action.model = model::read(layers, self.project, self.findings);
        }
        action.queue =
            node.text_at("queue").and_then(|name| self.findings.keep(queue(name, &action)));
        action
    }

    fn guard(&mut self, guard: &Node, sound: bool) -> Option<GuardConfig> {
        let condition = guard.text().or_else(|| guard.text_at("condition"));
        if condition.is_none() && sound {
            let finding = Code::MissingKey.at(&guard.span, "this guard has no `condition`");
            self.findings.push(finding.fix("add one, such as `condition: rate.stars >= 4`"));
        }
        let condition = condition?;
        let function = match condition.value.trim().strip_prefix("udf:") {
            Some(name) => {
                let name = Text { value: name.to_owned(), span: condition.span.clone() };
                Some(self.findings.keep(self.functions.find("udf_tool", &name))?)
            }
            None => None,
        };
        let on_false = match guard.word_at("on_false").as_deref() {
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
fn max_failed(layers: &Layers, action: &ActionConfig) -> Result<Option<MaxFailed>, Finding> {
    let Some(written) = layers.merged.text_at("max_failed") else { return Ok(None) };
    if matches!(&action.work, WorkConfig::Tool(tool) if tool.per_file) {
        return written.value.parse::<MaxFailed>().map(Some).map_err(|error| {
            Code::InvalidValue
                .at(&written.span, error.to_string())
                .fix("write a count such as `2`, or a share such as `0.05` or `5%`")
        });
    }
    if layers.own.get("max_failed").is_some() && action.sound {
        return Err(Code::Incompatible
            .at(&written.span, "only a tool with `granularity: file` takes `max_failed`")
            .fix("move it to the file tool that makes the aggregate"));
    }
    Ok(None)
}

fn queue(name: Text, action: &ActionConfig) -> Result<String, Finding> {
    let is_batch = action.model.as_ref().is_some_and(|model| model.run_mode == RunMode::Batch);
    let stays = match action.work {
        WorkConfig::Review(_) => Some("a review"),
        WorkConfig::Tool(_) if action.once => Some("a tool with `granularity: run`"),
        WorkConfig::Llm(_) if is_batch => Some("a batch"),
        _ => None,
    };
    match stays {
        Some(what) => {
            let message = format!("{what} stays with the coordinator, and takes no `queue`");
            Err(Code::Incompatible.at(&name.span, message).fix("remove `queue`"))
        }
        None if is_queue(&name.value) => Ok(name.value),
        None => Err(Code::InvalidValue.at(&name.span, "that cannot name a queue").fix(QUEUE_RULE)),
    }
}

pub(super) fn output_format(node: &Node) -> OutputFormat {
    match node.word_at("output_format").as_deref() {
        Some("json") => OutputFormat::Json,
        Some("jsonl") => OutputFormat::Jsonl,
        Some("none") => OutputFormat::None,
        _ => OutputFormat::Records,
    }
}
