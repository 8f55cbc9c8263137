//! The page's files, which are served as they are written.

use std::sync::Arc;

use super::Server;
use super::reply::{self, Asked, Refusal, Reply};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("assets/", $name)))),*] };
}

pub(super) const PAGE: &str = include_str!("index.html");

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
const ASSISTANT: &[(&str, &str)] = files![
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

pub(super) fn page(_: &Arc<Server>, _: &Asked) -> Reply {
    Ok(reply::file(".html", PAGE))
}

pub(super) fn file(_: &Arc<Server>, asked: &Asked) -> Reply {
    let name = asked.uri.path().strip_prefix("/assets/");
    let found = FILES.iter().chain(ASSISTANT).find(|(known, _)| name == Some(known));
    found
        .map(|(name, text)| reply::file(name, *text))
        .ok_or_else(|| Refusal::missing("there is no such file"))
}
