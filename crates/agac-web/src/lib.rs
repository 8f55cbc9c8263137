//! The web server for `agac ui`, for the review page of a waiting run, and for the site of
//! `agac docs`. It also holds the assistant's chat sessions. `docs/reference/ui.md` describes what
//! users see of them.
//!
//! This crate is internal to agac, and its API may change in any release. It may import every other
//! agac crate. The page's own HTML, CSS and JavaScript are in `page/`, beside `src/`.
//!
//! - `server` holds the state that all routes share. `listener` and `review_host` start a server.
//! - `dispatch` passes each `request` through the checks of `security` and `sign_in` to its handler
//!   in the table of `routes`, which gives a `response`.
//! - `login_sessions`, `sign_in_limits` and `review_grant` track who is signed in, and for what.
//! - `api`, [`catalog`] and `assets` hold the handlers. [`site`] makes static files of the last two.
//! - `run_cache` keeps a `record_index`, with its `search_text`, and a `call_timeline` of the runs
//!   that are being viewed. `waiting_reviews` serves the list of all runs. `current_project` tells
//!   when a file has been edited.
//! - `jobs` runs the commands that the page starts, and `run_history` says how commands ended.
//! - [`chat`] holds the assistant's sessions, whose replies `markdown` parses for the page.

mod api;
mod assets;
mod call_timeline;
mod catalog;
pub mod chat;
mod current_project;
mod dispatch;
mod jobs;
mod listener;
mod login_sessions;
mod markdown;
mod mutex;
mod record_index;
mod request;
mod response;
mod review_grant;
mod review_host;
mod routes;
mod run_cache;
mod run_history;
mod search_text;
mod security;
mod server;
mod sign_in;
mod sign_in_limits;
pub mod site;
mod waiting_reviews;

pub use self::listener::bind_loopback_near;
pub use self::review_host::review_host;
pub use self::server::WebServer;
