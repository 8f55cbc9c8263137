//! One compiled action, and the questions that the engine asks about it. A *task* is the work of
//! one action on one record.

use std::sync::Arc;
use std::time::Duration;

use agac_base::digest::Digest;
use agac_lang::expr::Expr;
use agac_lang::schema::SchemaField;
use agac_llm::Model;
use serde::{Deserialize, Serialize};

use super::agent::AgentSpec;
use super::checks::{Checks, RuleTest};
use super::function::PythonFunction;
use super::guard::{Guard, GuardCondition, OnFalse};
use super::max_failed::MaxFailed;
use super::review::Review;
use super::sandbox::MockScript;
use super::scope::ContextScope;
use super::state::{CondEdge, StatePatcher, StateValues};
use super::verdict::RequiredVerdict;
use super::work::{ActionWork, LlmAction, ReplySpec, ToolAction};

const DEFAULT_FUNCTION_TIMEOUT: Duration = Duration::from_secs(600);

/// An action's index in [`Plan::actions`](super::Plan::actions).
pub type ActionId = usize;

/// One step of a workflow, with every name resolved and every default applied.
pub struct Action {
    pub id: ActionId,
    /// The action's name, which is also its namespace in records and its folder in `target/`. It is
    /// safe to use as one path component.
    pub name: String,
    pub intent: String,
    /// The length of the longest chain of dependencies above the action.
    pub level: usize,
    /// The action's dependencies, without repeats. With none, it reads an input source.
    pub needs: Vec<ActionId>,
    /// An index into [`Plan::input_sources`](super::Plan::input_sources), for an action that needs
    /// no other.
    pub input_source: Option<usize>,
    /// Whether the action takes a record that some of its dependencies sent elsewhere.
    pub merges_branches: bool,
    /// The dependencies whose `cond_edge` must choose this action for it to run.
    pub cond_edge_sources: Vec<ActionId>,
    pub cond_edge: Option<CondEdge>,
    pub granularity: Granularity,
    pub guard: Option<Guard>,
    /// The condition on which a record leaves its loop after this action. Only the `result` action
    /// of a loop's round has one.
    pub until: Option<Expr>,
    /// The reviews and loops whose verdict stops a record here, since no action on its way reads
    /// it.
    pub required_verdicts: Vec<RequiredVerdict>,
    pub scope: ContextScope,
    pub work: ActionWork,
    /// The fields that the action declares in its output.
    pub output_fields: Vec<SchemaField>,
    pub checks: Checks,
    pub on_empty: OnEmpty,
    pub record_limit: Option<u64>,
    pub file_limit: Option<u64>,
    /// How many failed records a file tool's results may leave out. `None` allows none.
    pub max_failed: Option<MaxFailed>,
    pub record_concurrency: Option<usize>,
    /// The queue of the workers that get the action's tasks in a distributed run.
    pub queue: Option<String>,
    /// Whether the action's tools are called on workers in this run.
    pub is_remote: bool,
    /// The time limit on one call of a Python function or an MCP tool, if the action sets one.
    pub timeout: Option<Duration>,
    pub output_format: OutputFormat,
    /// The digest of all that shapes a result: prompt, schema, model, generation settings, guard,
    /// scope, seed data and checks. It leaves out what only shapes delivery, such as retries,
    /// timeouts, limits and key names, and all that comes from the environment or the project's
    /// location.
    pub definition: Digest,
    /// The action's fake answers, in a sandbox run.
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

    /// Returns every model that the action may call: its own, and those of its judges.
    pub fn models(&self) -> impl Iterator<Item = &Model> {
        let judges = self.checks.expect.iter().flat_map(|expect| expect.judges());
        let own_model = self.llm().map(|llm| &llm.model);
        own_model.into_iter().chain(judges.map(|(_, judge)| &judge.model))
    }

    /// Whether this is the first action of a route's case or a loop's round, which only some
    /// records take.
    pub fn starts_case_or_round(&self) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.on_false == OnFalse::SendElsewhere)
    }

    /// Whether some of the action's calls go to a vendor's batch service.
    pub fn is_batched(&self) -> bool {
        self.models().any(Model::is_batched)
    }

    pub fn review(&self) -> Option<&Review> {
        match &self.work {
            ActionWork::Review(review) => Some(review),
            _ => None,
        }
    }

    /// Whether the action's tasks may be parked, that is, set aside until a batch or a person
    /// answers. The actions below it wait for as long as any is.
    pub fn parks_tasks(&self) -> bool {
        self.is_batched() || self.review().is_some()
    }

    /// Whether the action runs once for the whole run.
    pub fn is_run_level(&self) -> bool {
        self.granularity == Granularity::Run
    }

    /// Returns the action's tool, if that is given all the records of a file at once.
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

    /// Returns the time limit on a function that is given one record.
    pub fn function_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_FUNCTION_TIMEOUT)
    }

    /// Returns the Python functions of the action's tool, guard, `dispatch_task` calls, validation
    /// and rules. A function may be listed more than once.
    pub fn functions(&self) -> Vec<&PythonFunction> {
        let mut functions = Vec::new();
        match &self.work {
            ActionWork::Tool(tool) => functions.push(&tool.function),
            ActionWork::StatePatch(StatePatcher::Python { function, .. }) => {
                functions.push(function);
            }
            ActionWork::Llm(llm) => {
                functions.extend(&llm.dispatched_functions);
                if let ReplySpec::Dispatched(schema) = &llm.reply {
                    functions.extend(schema.calls.iter().map(|call| &call.function));
                }
            }
            _ => {}
        }
        if let Some(guard) = &self.guard
            && let GuardCondition::Function { function, .. } = &guard.condition
        {
            functions.push(function);
        }
        functions.extend(self.checks.reprompt.iter().flat_map(|reprompt| &reprompt.validation));
        for (_, test) in self.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let RuleTest::Function(function) = test {
                functions.push(function);
            }
        }
        functions
    }

    /// Whether the action runs, or decides something, once for the whole run.
    pub(crate) fn affects_run_state(&self) -> bool {
        self.is_run_level() || self.cond_edge.is_some()
    }

    /// Whether the action's outcome can change while its definition and the record stay the same.
    pub fn depends_on_run_state(&self) -> bool {
        self.is_run_level()
            || !self.scope.state_keys.is_empty()
            || !self.cond_edge_sources.is_empty()
    }

    /// Returns the part of `state` that the action's prompt, scope, guard or route reads.
    pub fn visible_state(&self, state: &StateValues) -> StateValues {
        let is_read = |key: &String| {
            self.scope.state_keys.iter().any(|read| read.as_ref().is_none_or(|read| read == key))
        };
        let visible = state.iter().filter(|(key, _)| is_read(key));
        visible.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Whether the action may read a field of the input row.
    pub(super) fn reads_input(&self) -> bool {
        let scope = &self.scope;
        let mut references =
            scope.observe.iter().chain(&scope.passthrough).chain(&scope.attachments);
        references.any(|reference| reference.namespace == "source")
            || !scope.per_record_seeds.is_empty()
            || matches!(&self.work, ActionWork::Route(route) if route.field_path[0] == "source")
            || self.guard.as_ref().is_some_and(|guard| {
                matches!(guard.condition, GuardCondition::Function { .. }) && !self.is_run_level()
                    || guard.field_paths().iter().any(|path| path[0] == "source")
            })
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

/// What happens when an action yields nothing for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnEmpty {
    Warn,
    Error,
    Skip,
}

/// How an action's results are written to `target/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFormat {
    /// One file for each record.
    Records,
    /// One array for each input file.
    Json,
    /// One JSON Lines file for each input file.
    Jsonl,
    /// No files are written.
    None,
}
