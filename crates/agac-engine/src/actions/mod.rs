//! Does the work of actions. A task is one action's work on one record, and this module turns a
//! task into an outcome. The scheduler decides which task runs when.
//!
//! Start at `execute`, which picks the code for each kind of action. Every model call goes through
//! `call`.

mod agent;
mod attachments;
mod call;
mod dispatch_task;
mod execute;
mod executor;
mod file_tool;
mod flat_item;
pub mod flow;
mod fold;
mod group;
mod guard;
mod judge;
mod judge_budget;
mod judge_clients;
mod judge_redaction;
mod leniency;
mod llm;
mod llm_task;
mod mcp;
mod mock_output;
mod mock_rule;
mod observed_context;
pub(crate) mod operators;
mod outputs;
mod policy;
mod record_view;
mod remote_executor;
mod remote_tool;
mod repair;
mod reply;
mod reprompt;
mod required_verdict;
mod review;
mod rule_checker;
mod run_level;
mod run_namespaces;
mod seeds;
mod split_limit;
mod task;
mod tool;

pub(crate) use self::attachments::attached_files;
pub(crate) use self::call::{AnswerPool, CallCache};
pub use self::executor::Executor;
pub(crate) use self::group::{Group, GroupCollection};
pub(crate) use self::guard::GuardResult;
pub(crate) use self::judge_budget::{BudgetTurn, JudgeBudget};
pub(crate) use self::policy::{outcome_follows_checks, outcome_follows_policy, redo_reason};
pub(crate) use self::record_view::RecordView;
pub(crate) use self::remote_executor::RemoteExecutor;
pub(crate) use self::run_level::state_patch;
pub(crate) use self::run_namespaces::RunNamespaces;
pub(crate) use self::seeds::choose_seed;
pub(crate) use self::split_limit::enforce_split_limit;
pub use self::task::{RunStop, TaskLog, TaskRequest};
