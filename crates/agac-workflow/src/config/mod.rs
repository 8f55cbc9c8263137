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
pub mod host;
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
pub mod sandbox;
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

pub use self::action::is_valid_folder_name;
pub(crate) use self::action::{ActionConfig, RESERVED_ACTION_NAMES};
pub(crate) use self::agent::AgentConfig;
pub(crate) use self::checks::{ExpectConfig, JudgeConfig, RuleTestConfig};
pub use self::discovery::WorkflowDir;
pub use self::expanded::{expanded_workflow_json, to_yaml};
pub(crate) use self::flow::{BranchAlias, BranchInstance, FlowGate};
pub use self::front_matter::parse_front_matter;
pub use self::functions::FunctionCatalog;
pub use self::keys::{ConfigFileKind, key_reference};
pub(crate) use self::library::{RawSchema, normalize_path};
pub(crate) use self::mcp::{McpActionConfig, McpArgumentConfig};
pub(crate) use self::model::ModelConfig;
pub use self::prices::load_prices;
pub use self::project::{
    Project, ProjectLocation, display_path, is_environment_or_cache, is_non_source_dir, is_run_data,
};
pub(crate) use self::prompts::PromptText;
pub(crate) use self::stock::{ProjectAsset, ProjectAssets};
pub(crate) use self::work::{ReplyConfig, RouteConfig, WorkConfig};
pub use self::workflow::{WorkflowConfig, load_workflow};
