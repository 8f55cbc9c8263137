//! Black-box tests that run the real `agac` binary on temporary projects, against scripted servers
//! on loopback. Each module tests one command or feature, and `support` holds the shared helpers.

#[cfg(unix)]
mod agents;
mod aggregates;
mod api_input;
mod assistant;
mod batch;
#[cfg(unix)]
mod chat;
mod chunk_settings;
mod ci;
mod clean;
#[cfg(unix)]
mod completions;
mod config_schema;
mod describe_commands;
mod diff;
mod doctor;
mod documents;
mod examples;
mod expect;
mod exports;
mod failed_inputs;
mod file_tools;
mod flow;
mod freshness;
mod help;
mod init;
mod inputs;
mod inspect;
mod json_input;
mod judges;
mod lint;
mod logs;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod mcp;
mod mcp_server;
mod money;
mod plan;
mod preview_and_lineage;
#[cfg(unix)]
mod privacy;
mod prompt_fields;
mod python_worker;
#[cfg(unix)]
mod random_workflows;
mod report_commands;
mod reprompt;
mod requests;
#[cfg(unix)]
mod resilience;
mod running;
mod sandbox;
mod scaling;
mod sets;
mod simulation;
mod skills;
mod stepping;
mod stores;
mod success;
mod support;
mod tables;
#[cfg(all(unix, feature = "temporal"))]
mod temporal;
mod tools;
mod validate;
mod vendors;
mod watched_files;
mod web;
