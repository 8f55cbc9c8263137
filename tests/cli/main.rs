//! The real binary, run on temporary projects.

#[cfg(unix)]
mod agents;
mod aggregates;
mod api_input;
mod assistant;
mod batch;
#[cfg(unix)]
mod chat;
mod choosing;
mod ci;
mod clean;
mod diff;
mod documents;
mod examples;
mod expect;
mod exports;
mod failed_inputs;
mod flow;
mod freshness;
mod growth;
mod help;
mod inputs;
mod inspect;
mod json_input;
mod judges;
mod lineage;
mod lint;
mod logs;
mod looking;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod mcp;
mod mcp_server;
mod money;
#[cfg(unix)]
mod operations;
mod plan;
#[cfg(unix)]
mod privacy;
mod python_worker;
mod reading;
mod reprompt;
mod requests;
mod resuming;
mod running;
mod sandbox;
#[cfg(unix)]
mod simulation;
mod starting;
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
