//! Reads and merges a project's files, keeping the place of each value.
//!
//! The spellings of all generations of the format end here. What comes out is typed, but its
//! names are resolved by `compile`.

mod action;
mod agent;
mod builder;
mod checks;
mod chunking;
mod data_source;
mod discovery;
mod dispatch;
mod env_file;
mod expanded;
mod expansion;
mod flow;
mod front_matter;
mod functions;
mod jinja;
mod keys;
mod library;
mod mcp;
mod merge;
mod model;
mod node;
mod prices;
mod project;
mod prompts;
mod review;
mod roster;
pub(crate) mod sandbox;
mod scope;
mod seed_table;
mod shape;
mod stock;
mod text_choices;
mod unsupported;
mod upstream;
mod versions;
mod work;
mod workflow;
mod yaml;

pub(crate) use action::{ActionConfig, RESERVED, is_fit_for_a_folder};
pub(crate) use agent::AgentConfig;
pub(crate) use checks::{ExpectConfig, JudgeConfig, TestConfig};
pub(crate) use discovery::WorkflowDir;
pub(crate) use expanded::{expanded, to_yaml};
pub(crate) use flow::{Alias, Gate, Instance};
pub(crate) use front_matter::front_matter;
pub(crate) use functions::Catalog;
pub(crate) use keys::{FileKind, reference};
pub(crate) use library::{SchemaText, normal};
pub(crate) use mcp::{ArgumentConfig, McpConfig};
pub(crate) use model::ModelConfig;
pub(crate) use prices::prices;
pub(crate) use project::{Project, is_environment_or_cache, is_foreign, is_run_data, show};
pub(crate) use prompts::PromptText;
pub(crate) use stock::{Item, Stock};
pub(crate) use work::{ReplyConfig, RouteConfig, WorkConfig};
pub(crate) use workflow::{Workflow, load};
