//! The built-in tools that work the same for agent actions and for chats.
//!
//! `specs` describes them to a model, `dispatch` routes a call to one, and `child` runs a program
//! for those that need one. Each other module implements one tool or a pair.

mod bash;
mod child;
mod commands;
mod dispatch;
mod patch;
mod read;
mod remote;
mod skills;
mod specs;
