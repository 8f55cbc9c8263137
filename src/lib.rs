//! An engine for batch LLM pipelines written as YAML action graphs.
//!
//! The `agac` program is the product. This library only exposes its entry point.

mod actions;
mod agent;
mod backlog;
mod bundle;
mod chat;
mod checks;
mod child_process;
mod cli;
mod compile;
mod config;
mod context;
mod diagnostic;
mod digest;
mod engine;
mod environment;
mod error;
mod event;
mod expr;
mod field_path;
mod fleet;
mod home;
mod http_client;
mod input;
mod lint;
mod locator;
mod mcp;
mod output;
mod permissions;
mod plan;
mod policy;
mod pyjson;
mod record;
mod runner;
mod sandbox;
mod schema;
mod scratch;
mod secret;
mod shutdown;
mod stepping;
mod store;
mod template;
mod text;
mod vendors;
mod watch;
mod web;
mod workers;

pub use self::cli::main;
