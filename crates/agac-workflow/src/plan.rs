//! A checked workflow: every name is resolved and every default applied.

mod agent;
pub mod agent_names;
mod checks;
pub mod dropped;
mod functions;
mod max_failed;
mod mcp;
pub mod mcp_server;
mod review;
mod script;
mod seed;
mod spread;
mod state;
mod verdict;
pub mod withheld;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::agent::AgentSpec;
pub use self::checks::{
    Checks, Expectations, Judge, OnExhausted, OnMismatch, RepairPolicy, RepromptPolicy, RuleTest,
};
pub use self::max_failed::MaxFailed;
pub use self::mcp::{McpAction, McpArgument};
pub use self::review::Review;
pub use self::script::{
    BatchFaults, FaultChance, InjectedErrorKind, InjectedFaults, MockBehavior, MockScript,
    RecordMatcher, Sandbox, ScriptedOutput,
};
pub use self::seed::{PerRecordSeed, Seed, Seeds, seeds_as_json};
pub use self::spread::{QUEUE_NAME_HINT, is_valid_queue_name};
pub(crate) use self::state::WorkflowMetadata;
pub use self::state::{BuilderCallback, CondEdge, StatePatcher, StateValues};
pub use self::verdict::{RequiredVerdict, VerdictKind};
use agac_base::digest::Digest;
use agac_base::environment::Environment;
use agac_data::input::{Chunking, DataSource};
use agac_lang::expr::Expr;
use agac_lang::schema::{Schema, SchemaField};
use agac_lang::template::PromptTemplate;
use agac_llm::Model;

/// An index into [`Plan::actions`].
pub type ActionId = usize;

/// A checked workflow, ready to run.
///
/// Only the compiler builds one, and hands it out in an `Arc`, so it never changes afterwards.
#[non_exhaustive]
pub struct Plan {
    pub name: String,
    pub description: String,
    pub metadata: WorkflowMetadata,
    /// What a run's state starts as.
    pub initial_state: StateValues,
    /// The same, without what the command line set.
    pub configured_state: StateValues,
    /// It is the plan of a stepped run, in which finished work stands whatever is edited.
    pub is_stepped: bool,
    /// The project's root folder.
    pub root: PathBuf,
    pub environment: Environment,
    /// The workflow's `agent_io` folder.
    pub io_dir: PathBuf,
    pub source: DataSource,
    /// The kinds of row that its first actions read. There are at most [`Feed::MOST`].
    pub input_sources: Vec<InputSource>,
    pub seed_folders: Vec<PathBuf>,
    pub tool_folders: Vec<PathBuf>,
    /// The folder that `--user-code` named.
    pub user_code: Option<PathBuf>,
    /// Every Python function that it names.
    pub functions: Vec<PythonFunction>,
    /// The files that their digests cover. Workers run this text, whatever is edited meanwhile.
    pub function_sources: std::collections::BTreeMap<PathBuf, Arc<[u8]>>,
    /// Ordered by level, then as declared, so an action follows all that it needs.
    pub actions: Vec<Action>,
    pub sandbox: Option<Sandbox>,
}

impl Plan {
    pub fn levels(&self) -> impl Iterator<Item = &[Action]> {
        self.actions.chunk_by(|a, b| a.level == b.level)
    }

    /// For each action, whether `action` depends on it, directly or through others.
    pub(crate) fn ancestors_of(&self, action: ActionId) -> Vec<bool> {
        let mut is_ancestor = vec![false; self.actions.len()];
        for other in self.actions[..=action].iter().rev() {
            if other.id == action || is_ancestor[other.id] {
                for &need in &other.needs {
                    is_ancestor[need] = true;
                }
            }
        }
        is_ancestor
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputSource {
    /// The input files, with text cut in this way.
    Files(Chunking),
    /// The stored records of an action in another workflow.
    Upstream { workflow: String, io_dir: PathBuf, action: String },
}

impl InputSource {
    /// A row notes its feeds as the bits of one number.
    pub(crate) const MAX_PER_PLAN: usize = 63;
}

/// A Python function of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PythonFunction {
    pub file: PathBuf,
    pub name: String,
    /// Covers its file, and the project's files that this imports.
    pub digest: Digest,
}

pub struct Action {
    pub id: ActionId,
    /// Also its namespace in records and its folder in `target/`: safe as one path component.
    pub name: String,
    pub intent: String,
    pub level: usize,
    /// Its dependencies, without repeats. With none, it reads a feed.
    pub needs: Vec<ActionId>,
    /// An index into [`Plan::feeds`], for an action that needs no other.
    pub input_source: Option<usize>,
    /// It takes a record that some of its dependencies sent elsewhere.
    pub merges_branches: bool,
    /// The dependencies whose `choice` must pick it.
    pub cond_edge_sources: Vec<ActionId>,
    pub cond_edge: Option<CondEdge>,
    pub granularity: Granularity,
    pub guard: Option<Guard>,
    /// For a round's `result`: the condition on which a record leaves the loop after it.
    pub until: Option<Expr>,
    /// The reviews and loops whose verdict stops a record here, since no action on its way reads it.
    pub required_verdicts: Vec<RequiredVerdict>,
    pub scope: ContextScope,
    pub work: ActionWork,
    /// The fields that it declares.
    pub output_fields: Vec<SchemaField>,
    pub checks: Checks,
    pub on_empty: OnEmpty,
    pub record_limit: Option<u64>,
    pub file_limit: Option<u64>,
    /// For a file tool: the failed records that its aggregates may leave out. `None` allows none.
    pub max_failed: Option<MaxFailed>,
    pub record_concurrency: Option<usize>,
    /// Which workers it goes to, in a run on many machines.
    pub queue: Option<String>,
    /// In this run, its tools are called on workers.
    pub is_remote: bool,
    /// The limit on one call of a Python function or an MCP tool, if it sets one.
    pub timeout: Option<Duration>,
    pub output_format: OutputFormat,
    /// Covers all that shapes a result: prompt, schema, model, generation settings, guard, scope,
    /// seed data and checks. It leaves out what only shapes delivery, such as retries, timeouts,
    /// limits and key names, and all that comes from the environment or the project's location.
    pub definition: Digest,
    /// In a sandbox run.
    pub mock_script: Option<Arc<MockScript>>,
}

impl Action {
    pub fn llm(&self) -> Option<&LlmAction> {
        match &self.work {
            ActionWork::Llm(llm) => Some(llm),
            _ => None,
        }
    }

    pub fn agent(&self) -> Option<&AgentSpec> {
        self.llm()?.agent.as_ref()
    }

    /// Every model that it may call.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        let judges = self.checks.expect.iter().flat_map(|expect| expect.judges());
        self.llm().map(|llm| &llm.model).into_iter().chain(judges.map(|(_, judge)| &judge.model))
    }

    /// Whether it is the first action of a case or a round, which only some records take.
    pub fn starts_case_or_round(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.on_false == OnFalse::SendElsewhere)
    }

    /// Whether some of its calls wait for a batch.
    pub fn is_batched(&self) -> bool {
        self.models().any(Model::is_batched)
    }

    pub fn review(&self) -> Option<&Review> {
        match &self.work {
            ActionWork::Review(review) => Some(review),
            _ => None,
        }
    }

    /// Whether the actions below wait for as long as any of its tasks is parked.
    pub fn parks_tasks(&self) -> bool {
        self.is_batched() || self.review().is_some()
    }

    /// Whether the action runs once for the whole run.
    pub fn is_run_level(&self) -> bool {
        self.granularity == Granularity::Run
    }

    /// The action's tool, if that is given all the records of a file at once.
    pub fn file_tool(&self) -> Option<&ToolAction> {
        match &self.work {
            ActionWork::Tool(tool) if self.granularity == Granularity::File => Some(tool),
            _ => None,
        }
    }

    /// Whether one record's outcome depends on other records.
    pub fn depends_on_many_records(&self) -> bool {
        self.granularity != Granularity::Record
    }

    /// The limit on a function that is given one record.
    pub fn function_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(600))
    }
}

/// How much of the input one call of an action is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    /// The action runs once for each record.
    Record,
    /// The action is a tool that runs once for each input file, on all its records.
    File,
    /// The action runs once in a run. Its output patches the state, and each record gets a copy.
    Run,
}

pub struct Guard {
    pub condition: GuardCondition,
    /// A record passes unless the condition holds.
    pub is_inverted: bool,
    /// The condition as written, for messages.
    pub text: String,
    pub on_false: OnFalse,
}

pub enum GuardCondition {
    /// Every field in it starts with a namespace.
    Expr(Expr),
    Function {
        function: PythonFunction,
        /// As it is written. Only `true` lets a record through.
        passthrough_on_error: Option<bool>,
    },
}

impl Guard {
    /// The paths that its expression reads.
    pub fn field_paths(&self) -> Vec<&[String]> {
        match &self.condition {
            GuardCondition::Expr(expr) => {
                expr.fields().iter().map(|field| &field.path[..]).collect()
            }
            GuardCondition::Function { .. } => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFalse {
    Filter,
    Skip,
    Warn,
    /// The record takes another way, and a join may bring it back.
    SendElsewhere,
}

impl OnFalse {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Skip => "skip",
            Self::Warn => "warn",
            Self::SendElsewhere => "sent_elsewhere",
        }
    }
}

/// What an action sees of a record.
#[derive(Default)]
pub struct ContextScope {
    /// The fields that it lists, and those that its prompt, arguments and judges need.
    pub observe: Vec<FieldRef>,
    /// Whether `observe` is written. If not, a model is sent its prompt alone.
    pub sends_context: bool,
    /// The part of `observe` that only judges see.
    pub judge_only: Vec<FieldRef>,
    /// The part of `observe` that judges see and the prompt reads, but that is not sent as context.
    pub prompt_and_judge: Vec<FieldRef>,
    /// The fields that the prompt allows to be missing, as with `default` or `is defined`.
    pub optional_fields: Vec<FieldRef>,
    pub passthrough: Vec<FieldRef>,
    pub drop: Vec<FieldRef>,
    /// What the project file drops under a name that this workflow does not have.
    pub unresolved_drops: Vec<FieldRef>,
    pub withheld: withheld::WithheldData,
    /// Fields that hold the paths of files which a model is shown.
    pub attachments: Vec<FieldRef>,
    /// The seed data that is observed or that the prompt reads, by name: the `seed` namespace.
    pub seed: Seeds,
    /// The `version` namespace, for an action expanded from `versions`.
    pub version: Option<Value>,
    pub per_record_seeds: Vec<PerRecordSeed>,
    /// The keys of the run's state that the action reads. `None` stands for all.
    pub state_keys: Vec<Option<String>>,
    /// Inside a branch: the short names by which a prompt or a record tool knows other actions.
    /// One that stands for no action is null in a prompt.
    pub aliases: IndexMap<String, Option<String>>,
}

/// `namespace.*`, `namespace.field` or a deeper path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldRef {
    /// `source`, `seed`, `version`, `workflow`, `state` or an ancestor's name.
    pub namespace: String,
    /// Empty for the wildcard.
    pub path: Vec<String>,
    /// What stands in for a missing field. With `None`, a missing field fails the record.
    pub default: Option<Value>,
}

impl FieldRef {
    /// Whether all that `other` names is part of what this one names.
    pub fn covers(&self, other: &Self) -> bool {
        self.namespace == other.namespace && other.path.starts_with(&self.path)
    }
}

pub enum ActionWork {
    Llm(Box<LlmAction>),
    Tool(ToolAction),
    Mcp(Box<McpAction>),
    StatePatch(StatePatcher),
    Review(Review),
    Route(RouteAction),
    /// Hands on the output of the last of its dependencies that the record went through. Unlike
    /// other joins, it takes a record that some of them sent elsewhere.
    Join,
    /// Hands on the namespace of its own name, which its rows bring from another workflow.
    Upstream,
}

impl ActionWork {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Llm(llm) if llm.agent.is_some() => "agent",
            Self::Llm(_) => "llm",
            Self::Tool(_) | Self::StatePatch(StatePatcher::Python { .. }) => "tool",
            Self::StatePatch(StatePatcher::Node(_)) => "node",
            Self::Mcp(_) => "mcp",
            Self::Review(_) => "hitl",
            Self::Route(_) => "route",
            Self::Join => "join",
            Self::Upstream => "upstream",
        }
    }
}

pub struct ToolAction {
    pub function: PythonFunction,
    pub schema: Arc<Schema>,
    /// With one, it shares the common worker and gets its records in order.
    pub workers: usize,
}

/// Yields `{case: ...}`: the value of a field if it is one of `cases`, else `default`.
pub struct RouteAction {
    /// A namespace, then the keys inside it.
    pub field_path: Vec<String>,
    pub cases: Vec<String>,
    /// Whether a record that no case takes is filtered.
    pub filters_unmatched: bool,
}

pub struct LlmAction {
    pub model: Model,
    /// Holds `version` and the bare version names as globals.
    pub prompt: PromptTemplate,
    /// What the prompt's `dispatch_task` calls name, in order.
    pub dispatched_functions: Vec<PythonFunction>,
    pub reply: ReplySpec,
    pub prompt_debug: bool,
    pub agent: Option<AgentSpec>,
}

/// The reply that an action wants, or the way to find that out for a record.
#[derive(Clone)]
pub enum ReplySpec {
    Fixed(ExpectedReply),
    Dispatched(Arc<SchemaDispatch>),
}

/// A schema that functions complete, or pick, for each record.
pub struct SchemaDispatch {
    pub name: Option<String>,
    pub raw_schema: Value,
    pub required_by_default: bool,
    pub calls: Vec<SchemaCall>,
    pub candidate_schemas: IndexMap<String, Arc<Schema>>,
}

#[derive(Clone)]
pub struct SchemaCall {
    /// The keys and indexes that lead to the string that its result replaces.
    pub path: Vec<String>,
    pub function: PythonFunction,
    pub arguments: Vec<String>,
}

#[derive(Clone)]
pub enum ExpectedReply {
    Text { field: String },
    Json { schema: Option<Arc<Schema>> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnEmpty {
    Warn,
    Error,
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFormat {
    /// One file for each record.
    Records,
    /// One array for each input file.
    Json,
    /// One JSON Lines file for each input file.
    Jsonl,
    None,
}
