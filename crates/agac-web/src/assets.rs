//! The page's files, which are served as they are written.

use std::sync::Arc;

use super::WebServer;
use super::reply::{self, RouteError, RouteRequest, RouteResult};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

pub(super) const INDEX_HTML: &str = include_str!("index.html");

pub(super) const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "assistant.css",
    "charts.js",
    "dom.js",
    "format.js",
    "graph.js",
    "icon.svg",
    "icons.js",
    "layout.js",
    "style.css",
    "widgets.js",
    "views/changes.js",
    "views/home.js",
    "views/lineage.js",
    "views/records.js",
    "views/review.js",
    "views/run.js",
    "views/workflow.js",
];

/// The static site has no use for these.
const ASSISTANT_FILES: &[(&str, &str)] = files![
    "chat/attachments.js",
    "chat/calls.js",
    "chat/composer.js",
    "chat/feed.js",
    "chat/markdown.js",
    "chat/panel.js",
    "chat/prompts.js",
    "chat/sessions.js",
    "chat/transcript.js",
    "settings/access.js",
    "settings/forms.js",
    "settings/library.js",
    "settings/models.js",
    "settings/page.js",
    "settings/tools.js",
];

pub(super) fn serve_index(_: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    Ok(reply::file_response(".html", INDEX_HTML))
}

pub(super) fn serve_file(_: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let name = asked.uri.path().strip_prefix("/assets/");
    let found = FILES.iter().chain(ASSISTANT_FILES).find(|(known, _)| name == Some(known));
    found
        .map(|(name, text)| reply::file_response(name, *text))
        .ok_or_else(|| RouteError::not_found("there is no such file"))
}
